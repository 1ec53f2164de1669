// What every kernel file starts with. Names in capitals, and the float type T, are defined by the Python beside it.

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr int WARP = 32;

// Every thread calls this before it touches memory. On Hopper and later a graph starts a kernel while those that it
// needs still run, which hides much of the launch. So it waits here for them to end, and then lets the next one start.
INLINE void wait_for_turn() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// An array passed by value.
template <class E, int LENGTH> struct List {
    E at[LENGTH];
    INLINE const E& operator[](int k) const { return at[k]; }
};

// Neighbouring values that one instruction loads or stores.
template <class E, int LENGTH> struct alignas(sizeof(E) * LENGTH) Pack {
    E at[LENGTH];
    INLINE E& operator[](int k) { return at[k]; }
    INLINE const E& operator[](int k) const { return at[k]; }
};

template <int LENGTH, class E> INLINE Pack<E, LENGTH> filled(E value) {
    Pack<E, LENGTH> pack;
    UNROLL for (int k = 0; k < LENGTH; k++) pack[k] = value;
    return pack;
}

template <int LENGTH, class E> INLINE Pack<E, LENGTH> load(const E* from) {
    return *reinterpret_cast<const Pack<E, LENGTH>*>(from);
}

template <int LENGTH, class E> INLINE Pack<E, LENGTH> load_if(bool there, const E* from, E otherwise = 0) {
    Pack<E, LENGTH> pack = filled<LENGTH>(otherwise);
    if (there) pack = load<LENGTH>(from);
    return pack;
}

template <int LENGTH, class E> INLINE void store(E* to, const Pack<E, LENGTH>& pack) {
    *reinterpret_cast<Pack<E, LENGTH>*>(to) = pack;
}

INLINE int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE bool within(int index, int length) { return unsigned(index) < unsigned(length); }
INLINE T infinity() { return __int_as_float(0x7f800000); }
__device__ constexpr int ceil_div(int count, int size) { return (count + size - 1) / size; }

// Whether `value` replaces `best` in a search for the first largest value. As in NumPy, NaN is the largest.
INLINE bool beats(T value, T best) { return value > best || (value != value && best == best); }

// use(at, fetch(at)) for at = first, first + step, ... below end. Several fetches are under way before the first use.
template <int AHEAD = 4, class Fetch, class Use> INLINE void sweep(int first, int step, int end, Fetch fetch, Use use) {
    for (int at = first; at < end; at += AHEAD * step) {
        decltype(fetch(0)) fetched[AHEAD];
        UNROLL for (int k = 0; k < AHEAD; k++) fetched[k] = fetch(at + k * step < end ? at + k * step : at);
        UNROLL for (int k = 0; k < AHEAD; k++) if (at + k * step < end) use(at + k * step, fetched[k]);
    }
}

// Sums add in a fixed order, never by atomics, so a run repeats to the last bit. Every thread gets the sum.
template <class E> INLINE E warp_sum(E value) {
    UNROLL for (int distance = WARP / 2; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

// Each of the values, summed over a block of whole warps. A kernel calls this once.
template <class E, int COUNT> INLINE void block_sums(E (&values)[COUNT]) {
    __shared__ E of_warp[COUNT][WARP];
    const int lane = threadIdx.x % WARP;
    UNROLL for (int k = 0; k < COUNT; k++) {
        const E sum = warp_sum(values[k]);
        if (lane == 0) of_warp[k][threadIdx.x / WARP] = sum;
    }
    __syncthreads();
    UNROLL for (int k = 0; k < COUNT; k++) values[k] = warp_sum(lane < blockDim.x / WARP ? of_warp[k][lane] : E(0));
}
