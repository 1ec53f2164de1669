// Cross-channel normalisation of x (C, M). A thread takes one value, and sums its neighbours afresh.

INLINE T s_at(const T* column, int c, int C, int M, int n, T alpha, T k) {
    T squares = 0;
    for (int j = max(c - (n - 1) / 2, 0); j <= min(c + n / 2, C - 1); j++) squares += column[j * M] * column[j * M];
    return k + alpha / n * squares;
}

KERNEL cross_channel_norm(const T* x, T* y, int C, int M, int n, T alpha, T beta, T k) {
    wait_for_turn();
    const int at = thread_number();
    if (at < C * M) y[at] = x[at] * pow(s_at(x + at % M, at / M, C, M, n, alpha, k), -beta);
}

KERNEL cross_channel_norm_backward(const T* x, const T* dy, T* dx, int C, int M, int n, T alpha, T beta, T k) {
    wait_for_turn();
    const int at = thread_number(), j = at / M, m = at % M;
    if (j >= C) return;
    T direct = 0, through_s = 0;
    for (int c = max(j - n / 2, 0); c <= min(j + (n - 1) / 2, C - 1); c++) {
        const T s = s_at(x + m, c, C, M, n, alpha, k), damped = dy[c * M + m] * pow(s, -beta);
        if (c == j) direct = damped;
        through_s += damped * x[c * M + m] / s;
    }
    dx[at] = direct - 2 * alpha * beta / n * x[at] * through_s;
}
