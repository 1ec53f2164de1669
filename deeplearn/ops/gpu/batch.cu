// Gathering a batch from data of the type Stored, which may be any view. A sample has AXES axes.

using Axes = List<int, AXES>;
using Strides = List<long long, AXES>;

INLINE long long clamped(long long index, long long length) {
    return index < 0 ? 0 : index < length ? index : length - 1;
}

// Where sample n of the batch starts. Whatever `order` and `start` hold, it is within the data.
INLINE long long sample_at(int n, const long long* order, const long long* start, const List<long long, 3>& limits) {
    const long long ordered = limits[0], samples = limits[1], sample_stride = limits[2];
    return clamped(order[clamped(*start + n, ordered)], samples) * sample_stride;
}

INLINE T meaning(Stored value) { return sizeof(Stored) == 1 ? T(value) / 255 : T(value); }

KERNEL take(const Stored* data, const long long* order, const long long* start, T* batch, int count, int N,
            List<long long, 3> limits, Axes shape, Strides strides) {
    const unsigned at = thread_number(), n = at % N;
    unsigned rest = at / N;
    UNROLL for (int axis = AXES - 1; axis >= 0; axis--) {
        data += (axis ? rest % shape[axis] : rest) * strides[axis];
        rest /= shape[axis];
    }
    wait_for_turn();
    if (at < count) batch[at] = meaning(data[sample_at(n, order, start, limits)]);
}
