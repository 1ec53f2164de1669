// Position embedding of x (E, steps, N) with a table (E, P). `earlier` may be null.

KERNEL add_positions(const T* x, const T* table, const int* earlier, T* y, int E, int steps, int N, int P) {
    const int at = thread_number(), n = at % N, t = at / N % steps, e = at / N / steps;
    wait_for_turn();
    if (e >= E) return;
    const long long p = (long long)t + (earlier ? earlier[n] : 0);
    y[at] = x[at] + (p >= 0 && p < P ? table[e * P + p] : 0);
}

KERNEL add_positions_backward(const T* dy, T* dtable, int E, int steps, int N, int P) {
    const int at = thread_number(), p = at % P, e = at / P;
    wait_for_turn();
    if (e >= E) return;
    T sum = 0;
    if (p < steps) for (int n = 0; n < N; n++) sum += dy[(e * steps + p) * N + n];
    dtable[at] = sum;
}
