// The hash of noise.py, one value for each thread.

INLINE unsigned hash(unsigned x) {
    x = (x ^ (x >> 16)) * FIRST_MULTIPLIER;
    x = (x ^ (x >> 15)) * SECOND_MULTIPLIER;
    return x ^ (x >> 16);
}

KERNEL uniform(const long long* step, T* out, int count, unsigned key) {
    wait_for_turn();
    const int position = thread_number();
    if (position >= count) return;
    const unsigned first = hash(hash(*step) ^ key), second = hash(first + key);
    out[position] = T(hash(hash(position + first) ^ second) >> 8) / (1 << 24);
}
