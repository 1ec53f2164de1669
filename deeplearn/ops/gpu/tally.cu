// The end of a step, in one thread: its VALUES go on the log's next line, and the clock moves on.

KERNEL tally(List<const void*, VALUES> values, double* log, long long* clock, List<int, VALUES> is_double, int lines,
             int samples) {
    wait_for_turn();
    const long long steps = clock[0], position = clock[1], line = clock[2];
    double read[VALUES];
    UNROLL for (int k = 0; k < VALUES; k++)
        read[k] = is_double[k] ? *(const double*)values[k] : *(const float*)values[k];
    if (line >= 0 && line < lines) UNROLL for (int k = 0; k < VALUES; k++) log[line * VALUES + k] = read[k];
    clock[0] = steps + 1;
    clock[1] = position + samples;
    clock[2] = line + 1;
}
