// A grid of CUDA threads on one CPU thread. Blocks run one after another. Each thread of a block has its own stack, and
// runs until it ends or must wait for its warp or its block. The order is always the same, so races stay hidden.

#include <setjmp.h>
#include <ucontext.h>

constexpr int WARP = 32, MAX_THREADS = 1024;
constexpr int STACK_BYTES = 128 * 1024 + 192;  // not a power of two, or all stacks would share a few cache lines

struct dim3 {
    unsigned x, y, z;
};

enum State { READY, WAITS_FOR_BLOCK, ENDED };

struct Thread {
    jmp_buf place;
    State state;
    int swaps;
    unsigned long long offered[2];  // by turns, since a thread offers its next value before all have read its last
};

static Thread threads[MAX_THREADS];
static char stacks[MAX_THREADS][STACK_BYTES];
static int started, current;
static jmp_buf scheduler;
static void (*kernel)(void**);
static void** arguments;

extern "C" {
dim3 threadIdx, blockIdx, blockDim, gridDim;
}

static void pause_as(State state) {
    threads[current].state = state;
    if (!_setjmp(threads[current].place)) _longjmp(scheduler, 1);
}

static void resume(int number) {
    current = number;
    threadIdx = {number % blockDim.x, number / blockDim.x, 0};
    if (!_setjmp(scheduler)) _longjmp(threads[number].place, 1);
}

static void serve() {
    while (true) {
        pause_as(ENDED);
        kernel(arguments);
    }
}

// A context only puts the thread on its stack. Later switches are jumps, which need no system call.
static void start(int number) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[number];
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, serve, 0);
    current = number;
    if (!_setjmp(scheduler)) setcontext(&context);
}

// Gives each thread a turn, again and again, until all have ended or wait for the block.
static void run_warp(int first, int end) {
    for (bool again = true; again;) {
        again = false;
        for (int number = first; number < end; number++) {
            if (threads[number].state == READY) resume(number);
            again |= threads[number].state == READY;
        }
    }
}

static void run_block(int size) {
    for (int number = 0; number < size; number++) {
        threads[number].state = READY;
        threads[number].swaps = 0;
    }
    for (bool again = true; again;) {
        for (int first = 0; first < size; first += WARP) run_warp(first, first + WARP < size ? first + WARP : size);
        again = false;
        for (int number = 0; number < size; number++) {
            if (threads[number].state != WAITS_FOR_BLOCK) continue;
            threads[number].state = READY;
            again = true;
        }
    }
}

extern "C" void run_grid(void (*function)(void**), void** addresses, unsigned blocks, unsigned width, unsigned height) {
    while (started < width * height) start(started++);
    kernel = function;
    arguments = addresses;
    gridDim = {blocks, 1, 1};
    blockDim = {width, height, 1};
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) run_block(width * height);
}

extern "C" void __syncthreads() { pause_as(WAITS_FOR_BLOCK); }

extern "C" unsigned long long swap_in_warp(unsigned long long bits, int distance) {
    const int turn = threads[current].swaps++ % 2;
    threads[current].offered[turn] = bits;
    pause_as(READY);  // the rest of the warp offers its values meanwhile
    return threads[current ^ distance].offered[turn];
}
