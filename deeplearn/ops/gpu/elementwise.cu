// out = FORMULA, value by value. The arrays are views with AXES axes; a thread takes V neighbours along the last.

using Axes = List<int, AXES>;
using Strides = List<long long, AXES>;

INLINE T formula(T FIRST, T SECOND, T alpha, T beta) { return FORMULA; }

KERNEL elementwise(const T* a, const T* b, T* out, int count, T alpha, T beta, Axes shape, Strides a_strides,
                   Strides b_strides, Strides out_strides) {
    int rest = thread_number() * V;
    const bool active = rest < count;
    UNROLL for (int axis = AXES - 1; axis >= 0; axis--) {
        const int index = axis ? rest % shape[axis] : rest;
        rest /= shape[axis];
        a += index * a_strides[axis];
        b += index * b_strides[axis];
        out += index * out_strides[axis];
    }
    wait_for_turn();
    if (!active) return;
    const auto first = load<V>(a), second = load<V>(b);
    Pack<T, V> result;
    UNROLL for (int k = 0; k < V; k++) result[k] = formula(first[k], second[k], alpha, beta);
    store(out, result);
}
