// Attention for q (heads, D, Tq, N), and k and v (heads, D, Tk, N). `lengths` and `earlier` may be null.
//
// A thread takes one query or one key of one head, and neighbouring threads take neighbouring sequences. The softmax
// is summed online (Milakov and Gimelshein, 2018), so no array has the size Tq x Tk.

using Vector = List<T, D>;

// The head, the step and the sequence of a thread.
struct Place {
    int at, head, step, n, N;

    INLINE Place(int steps, int N) : at(thread_number()), head(at / N / steps), step(at / N % steps), n(at % N), N(N) {}

    INLINE Vector read(const T* x, int t, int steps) const {
        Vector vector;
        UNROLL for (int d = 0; d < D; d++) vector.at[d] = x[((head * D + d) * steps + t) * N + n];
        return vector;
    }

    INLINE void write(T* x, int steps, const Vector& vector, T factor) const {
        UNROLL for (int d = 0; d < D; d++) x[((head * D + d) * steps + step) * N + n] = factor * vector[d];
    }

    // Query i sees the keys before this one.
    INLINE int end_of_keys(int i, int Tk, const int* lengths, const int* earlier, int causal) const {
        long long end = lengths && lengths[n] < Tk ? lengths[n] : Tk;
        const long long next = (long long)i + 1 + (earlier ? earlier[n] : 0);
        if (causal && next < end) end = next;
        return end < 0 ? 0 : int(end);
    }
};

INLINE T dot(const Vector& a, const Vector& b) {
    T sum = 0;
    UNROLL for (int d = 0; d < D; d++) sum = fma(a[d], b[d], sum);
    return sum;
}

// The query is scaled first. A product after the sum could be fused with a subtraction in only some of its uses.
INLINE T score_of(const Vector& query, const Vector& key, T scale) {
    T sum = 0;
    UNROLL for (int d = 0; d < D; d++) sum = fma(scale * query[d], key[d], sum);
    return sum;
}

INLINE void add_to(Vector& sum, T keep, T factor, const Vector& x) {
    UNROLL for (int d = 0; d < D; d++) sum.at[d] = keep * sum[d] + factor * x[d];
}

// A query's weight for the score s is exp(s - largest) / total. Its output is y / total.
struct Softmax {
    T largest, total;
    Vector y;

    INLINE Softmax(const Place& place, const Vector& query, const T* k, const T* v, int Tk, int end, T scale)
        : largest(-infinity()), total(0), y() {
        for (int j = 0; j < end; j++) {
            const T score = score_of(query, place.read(k, j, Tk), scale), next = score < largest ? largest : score;
            const T keep = exp(largest - next), e = exp(score - next);
            add_to(y, keep, e, place.read(v, j, Tk));
            largest = next, total = keep * total + e;
        }
        if (end == 0) total = 1;
    }
};

KERNEL __launch_bounds__(THREADS)
attention(const T* q, const T* k, const T* v, const int* lengths, const int* earlier, T* y, int heads, int Tq, int Tk,
          int N, int causal, T scale) {
    const Place place(Tq, N);
    wait_for_turn();
    if (place.head >= heads) return;
    const int end = place.end_of_keys(place.step, Tk, lengths, earlier, causal);
    const Softmax softmax(place, place.read(q, place.step, Tq), k, v, Tk, end, scale);
    place.write(y, Tq, softmax.y, 1 / softmax.total);
}

// Also leaves three notes for each query: its largest score, its total, and the sum of W dW, which equals dy . y.
KERNEL __launch_bounds__(THREADS)
query_gradients(const T* q, const T* k, const T* v, const T* dy, const int* lengths, const int* earlier, T* dq,
                T* notes, int heads, int Tq, int Tk, int N, int causal, T scale) {
    const Place place(Tq, N);
    wait_for_turn();
    if (place.head >= heads) return;
    const int end = place.end_of_keys(place.step, Tk, lengths, earlier, causal), queries = heads * Tq * N;
    const Vector query = place.read(q, place.step, Tq), d = place.read(dy, place.step, Tq);
    const Softmax softmax(place, query, k, v, Tk, end, scale);
    const T mean = dot(d, softmax.y) / softmax.total;
    Vector sum = {};
    for (int j = 0; j < end; j++) {
        const Vector key = place.read(k, j, Tk);
        const T weight = exp(score_of(query, key, scale) - softmax.largest) / softmax.total;
        add_to(sum, 1, weight * (dot(d, place.read(v, j, Tk)) - mean), key);
    }
    place.write(dq, Tq, sum, scale);
    notes[place.at] = softmax.largest, notes[queries + place.at] = softmax.total, notes[2 * queries + place.at] = mean;
}

KERNEL __launch_bounds__(THREADS)
key_gradients(const T* q, const T* k, const T* v, const T* dy, const int* lengths, const int* earlier, const T* notes,
              T* dk, T* dv, int heads, int Tq, int Tk, int N, int causal, T scale) {
    const Place place(Tk, N);
    wait_for_turn();
    if (place.head >= heads) return;
    const int queries = heads * Tq * N;
    const Vector key = place.read(k, place.step, Tk), value = place.read(v, place.step, Tk);
    Vector key_sum = {}, value_sum = {};
    for (int i = 0; i < Tq; i++) {
        if (place.step >= place.end_of_keys(i, Tk, lengths, earlier, causal)) continue;
        const int at = (place.head * Tq + i) * N + place.n;
        const Vector query = place.read(q, i, Tq), d = place.read(dy, i, Tq);
        const T weight = exp(score_of(query, key, scale) - notes[at]) / notes[queries + at];
        add_to(value_sum, 1, weight, d);
        add_to(key_sum, 1, weight * (dot(d, value) - notes[2 * queries + at]), query);
    }
    place.write(dk, Tk, key_sum, scale);
    place.write(dv, Tk, value_sum, 1);
}

// Copies x (E, steps, N) into the cache (E, Tk, N).
KERNEL write_steps(const T* x, const int* earlier, T* cache, int E, int steps, int Tk, int N) {
    const int at = thread_number(), n = at % N, e = at / N / steps;
    wait_for_turn();
    if (e >= E) return;
    const long long t = (long long)earlier[n] + at / N % steps;
    if (t >= 0 && t < Tk) cache[(e * Tk + t) * N + n] = x[at];
}
