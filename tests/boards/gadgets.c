/* Each takes (y, x), two Boolean shares of a word, and gives y = x unless it says otherwise. */
#include <stdint.h>

#include "leakbench.h"

#define APART __attribute__((noinline))

static volatile uint32_t sink;

/* Public values pass through the registers, the latches and the buses. */
APART static void idle(int rounds)
{
    for (int i = 0; i < rounds; i++)
        sink = sink + (uint32_t)i;
}

APART static void move(volatile uint32_t *to, const volatile uint32_t *from, uint32_t mask)
{
    *to = *from ^ mask;
}

APART void refresh(uint32_t *y, const uint32_t *x)
{
    uint32_t mask = leakbench_random_word();

    move(y, x, mask);
    idle(2);
    move(y + 1, x + 1, mask);
    idle(2);
}

APART void unmask(const volatile uint32_t *x)
{
    sink = x[0] ^ x[1]; /* UNMASKS */
    sink = 0;
}

/* Its shares lie some hundreds of cycles apart. */
void far_apart(uint32_t *y, const uint32_t *x)
{
    move(y, x, 0);
    idle(12);
    move(y + 1, x + 1, 0);
    idle(12);
}

void longer_than_a_buffer(uint32_t *y, const uint32_t *x)
{
    for (int i = 0; i < 8; i++) {
        refresh(y, x);
        idle(300);
    }
}

void leaks_late(uint32_t *y, const uint32_t *x)
{
    refresh(y, x);
    idle(20);
    unmask(x);
    idle(4);
}

/* y shows whatever an earlier execution left behind. */
static uint32_t cell;
static uint32_t calls = 7;

void counts_its_calls(uint32_t *y, const uint32_t *x)
{
    volatile uint32_t on_stack[4];
    uint32_t stale = on_stack[1];

    on_stack[1] = x[0];
    y[0] ^= calls++ + cell;
    y[1] ^= stale;
    cell = x[1];
    ((uint32_t *)x)[0] = ~x[0];
}

/* Nothing that the server does reaches the latches of a long product's high word. */
void multiplies(uint32_t *y, const uint32_t *x)
{
    uint64_t product = (uint64_t)x[0] * x[1];

    y[0] = (uint32_t)product, y[1] = (uint32_t)(product >> 32);
}

/* Its y depends on loads of each width and sign, on stores into words, and on the flags. */
void mixes(uint32_t *y, const uint32_t *x)
{
    volatile union {
        int8_t i8[8];
        uint8_t u8[8];
        int16_t i16[4];
        uint16_t u16[4];
        uint32_t u32[2];
    } cells = {.u32 = {x[0], x[1]}};
    uint32_t sum = 0;

    for (uint32_t i = 0; i < 64; i++) {
        sum += cells.i8[sum % 8] * cells.u16[i % 4] + (cells.i16[sum % 4] ^ cells.u8[i % 8]);
        cells.u8[sum >> 29] = (uint8_t)(sum > x[0] ? sum : ~sum / (i + 1));
        cells.u16[sum >> 7 & 3] = (uint16_t)(sum >> i % 16);
        sum ^= ((volatile struct __attribute__((packed)) { uint32_t at; } *)&cells.u8[i % 4])->at;
    }
    y[0] = sum, y[1] = cells.u32[0] + cells.u32[1];
}

void rejects(uint32_t *y, const uint32_t *x)
{
    while (leakbench_random_word() & 1)
        idle(1);
    refresh(y, x);
}

void draws_below(uint32_t *y, const uint32_t *x)
{
    (void)x;
    y[0] = leakbench_random_below(3329, 12);
}

void branches(uint32_t *y, const uint32_t *x)
{
    refresh(y, x);
    idle(x[0] == x[1] ? 1 : 6);
}

void draws_many(uint32_t *y, const uint32_t *x)
{
    for (int i = 0; i < 12000; i++)
        y[i % 2] += leakbench_random_word() ^ x[0];
}

void reads_the_rng(uint32_t *y, const uint32_t *x)
{
    while (!(*(volatile uint32_t *)0x50060804 & 1)) {
    }
    uint32_t mask = *(volatile uint32_t *)0x50060808;

    move(y, x, mask);
    idle(2);
    move(y + 1, x + 1, mask);
}

void uses_the_fpu(uint32_t *y, const uint32_t *x)
{
    y[0] = (uint32_t)((float)(x[0] & 0xff) * 1.5f);
}

void crashes(uint32_t *y, const uint32_t *x)
{
    y[0] = x[0];
    __builtin_trap(); /* CRASHES */
}

void recurses(uint32_t *y, const uint32_t *x)
{
    volatile uint8_t large[50000];

    large[x[0] & 0xff] = 1;
    y[0] = large[0];
}
