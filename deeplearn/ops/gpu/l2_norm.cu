// L2 normalisation of x (C, M). A thread takes a whole column.

INLINE T dot(const T* a, const T* b, int C, int M) {
    T sum = 0;
    sweep<8>(0, 1, C, [&](int c) { return a[c * M] * b[c * M]; }, [&](int, T product) { sum += product; });
    return sum;
}

KERNEL l2_norm(const T* x, T* y, int C, int M, T epsilon) {
    wait_for_turn();
    const int m = thread_number();
    if (m >= M) return;
    const T norm = sqrt(dot(x + m, x + m, C, M)), divisor = norm < epsilon ? epsilon : norm;
    sweep<8>(0, 1, C, [&](int c) { return x[c * M + m]; }, [&](int c, T value) { y[c * M + m] = value / divisor; });
}

KERNEL l2_norm_backward(const T* x, const T* dy, T* dx, int C, int M, T epsilon) {
    wait_for_turn();
    const int m = thread_number();
    if (m >= M) return;
    const T norm = sqrt(dot(x + m, x + m, C, M)), divisor = norm < epsilon ? epsilon : norm;
    const T along_y = norm < epsilon ? 0 : dot(x + m, dy + m, C, M) / divisor;
    sweep<8>(0, 1, C, [&](int c) { return dy[c * M + m] - x[c * M + m] / divisor * along_y; },
             [&](int c, T across_y) { dx[c * M + m] = across_y / divisor; });
}
