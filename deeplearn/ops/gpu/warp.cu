// Gathering a batch through affine maps. It is compiled after batch.cu, whose helpers it uses.

// A thread takes one pixel of one image, in all its channels.
KERNEL warp(const Stored* data, const long long* order, const long long* start, const T* maps, const T* fill, T* batch,
            int N, List<long long, 3> limits, List<int, 3> shape, List<long long, 3> strides) {
    const int C = shape[0], H = shape[1], W = shape[2];
    const int at = thread_number(), n = at % N, j = at / N % W, i = at / N / W;
    wait_for_turn();
    if (i >= H) return;
    data += sample_at(n, order, start, limits);
    const T row = maps[n] * i + maps[N + n] * j + maps[2 * N + n];
    const T column = maps[3 * N + n] * i + maps[4 * N + n] * j + maps[5 * N + n];
    T bilinear[4];
    long long place[4];
    bool inside[4];
    UNROLL for (int k = 0; k < 4; k++) {
        const T r = floor(row) + k / 2, c = floor(column) + k % 2;
        bilinear[k] = (1 - fabs(row - r)) * (1 - fabs(column - c));
        inside[k] = r >= 0 && r < H && c >= 0 && c < W;
        place[k] = inside[k] ? int(r) * strides[1] + int(c) * strides[2] : 0;
    }
    for (int channel = 0; channel < C; channel++, data += strides[0]) {
        T sum = 0;
        UNROLL for (int k = 0; k < 4; k++) sum += bilinear[k] * (inside[k] ? meaning(data[place[k]]) : fill[channel]);
        batch[channel * H * W * N + at] = sum;
    }
}
