// Cross-entropy against soft targets t of (K, M). This follows loss.cu, and a thread takes one column.

KERNEL one_hot(const int* labels, T* t, int M) {
    wait_for_turn();
    const int at = thread_number();
    if (at < K * M) t[at] = labels[at % M] == at / M;
}

// One column of targets, with their smoothing and their class weights.
struct Targets {
    const T* class_weights;
    T kept, uniform = 0;
    int best = 0;
    INLINE Targets(const T* column, int M, const T* weights, T smoothing) : class_weights(weights), kept(1 - smoothing) {
        T largest = -infinity();
        each_class(column, M, [&](int k, T t) {
            uniform += t * (smoothing / K);
            if (beats(t, largest)) largest = t, best = k;
        });
    }
    INLINE T weighted(int k, T t) const { return (kept * t + uniform) * (class_weights ? class_weights[k] : T(1)); }
};

KERNEL soft_target_loss(const T* p, const T* t, const T* class_weights, T* losses, T* correct, T* dp, int M,
                        T smoothing, T least) {
    wait_for_turn();
    const int m = thread_number();
    if (m >= M) return;
    const Targets targets(t + m, M, class_weights, smoothing);
    T loss = 0, largest = -infinity();
    int best = 0;
    each_class(p + m, M, [&](int k, T value) {
        if (beats(value, largest)) largest = value, best = k;
        if (value < least) value = least;
        const T c = targets.weighted(k, t[k * M + m]);
        loss -= c * log(value);
        dp[k * M + m] = -c / value;
    });
    losses[m] = loss, correct[m] = best == targets.best;
}

KERNEL soft_target_loss_from_logits(const T* z, const T* t, const T* class_weights, T* losses, T* correct, T* dz, int M,
                                    T smoothing) {
    wait_for_turn();
    const int m = thread_number();
    if (m >= M) return;
    const Targets targets(t + m, M, class_weights, smoothing);
    const Softmax column(z + m, M);
    T loss = 0, c_sum = 0;
    each_class(t + m, M, [&](int k, T value) { c_sum += targets.weighted(k, value); });
    each_class(z + m, M, [&](int k, T value) {
        const T c = targets.weighted(k, t[k * M + m]);
        loss -= c * column.log_p(value);
        dz[k * M + m] = c_sum * column.p(value) - c;
    });
    losses[m] = loss, correct[m] = column.best == targets.best;
}
