/* Small programs that make the compilers emit many kinds of code. Each reads 16 arbitrary words
 * and writes up to 32. */
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#define PROGRAM(name)                                                                              \
    void name(const uint32_t *in, uint32_t *out);                                                  \
    __attribute__((used, section(".leakbench_keep"))) static void (*const keep_##name)(            \
        const uint32_t *, uint32_t *) = name;                                                      \
    void name(const uint32_t *in, uint32_t *out)
#define OPAQUE __attribute__((noinline))

static uint32_t rotate(uint32_t x, unsigned n) { return x << (n & 31) | x >> (-n & 31); }

/* Called once in each of 16 turns of a loop, for the test of alignment. */
OPAQUE void landmark(void) { __asm__ volatile("" ::: "memory"); }

PROGRAM(switches)
{
    uint32_t x = in[0];
    for (int i = 0; i < 16; i++) {
        switch (in[i] % 11) {
        case 0: x += in[15 - i]; break;
        case 1: x ^= x >> 7; /* fall through */
        case 2: x *= 0x9e3779b1; break;
        case 3: x = ~x; break;
        case 4: out[16] += x; break;
        case 5: x = rotate(x, in[i] >> 8); break;
        case 7: x -= i; break;
        case 8: out[17] ^= x; x >>= 1; break;
        case 9: x = (int32_t)x / 7; break;
        default: x |= 1u << i;
        }
        landmark();
        out[i] = x;
    }
}

PROGRAM(rejection)
{
    uint32_t state = in[0] ^ in[1] << 7;
    for (int i = 0; i < 16; i++) {
        uint32_t candidate;
        do {
            state = state * 1664525 + 1013904223;
            candidate = state >> 20;
        } while (candidate >= 3329);
        landmark();
        out[i] = candidate;
    }
}

OPAQUE static uint32_t fibonacci(uint32_t n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

static void sort(uint32_t *items, int count)
{
    if (count < 2)
        return;
    int low = 0;
    for (int i = 0; i < count; i++) {
        if (items[i] <= items[count - 1]) {
            uint32_t item = items[i];
            items[i] = items[low];
            items[low++] = item;
        }
    }
    sort(items, low - 1);
    sort(items + low, count - low);
}

PROGRAM(recursion)
{
    memcpy(out, in, 64);
    sort(out, 16);
    out[16] = fibonacci(in[0] % 9);
}

PROGRAM(long_integers)
{
    uint64_t a = (uint64_t)in[0] << 32 | in[1], b = ((uint64_t)in[2] << 32 | in[3]) >> in[4] % 64;
    int64_t divisor = (int64_t)b >> 1 | 2;
    uint64_t results[] = {
        a + b, a - b, a * b, a / (b | 1), a % (b | 1), (int64_t)a / divisor, (int64_t)a % divisor,
        a << in[5] % 64, (int64_t)a >> in[6] % 64, a < b, (int64_t)a < (int64_t)b, a / 3329,
        (int64_t)(int32_t)in[7] * (int32_t)in[8] + a, (uint64_t)in[9] * in[10] + in[11] + in[12],
    };
    memcpy(out, results, sizeof results);
}

PROGRAM(floats)
{
    float x = (int32_t)in[0] / 65536.0f, y = in[1] * 0x1p-20f + 1, sum = 0;
    for (int i = 2; i < 10; i++)
        sum = sum * 0.25f + (int16_t)in[i] / y;
    /* The Cortex-M4 has no doubles, so these run the compiler's own routines. */
    double wide = (double)x * y / (in[10] + 0.5) - sum;
    float results[] = {x + y, x * y - sum, sum, x < y ? -x : y, __builtin_fabsf(x), wide,
                       (int64_t)in[11] << 20};
    memcpy(out, results, sizeof results);
    memcpy(out + 8, &wide, sizeof wide);
    out[10] = (int32_t)x;
    out[11] = (uint32_t)y;
    out[12] = wide > x;
}

struct __attribute__((packed)) header { uint8_t tag; uint32_t length; int16_t delta; uint64_t id; };
struct fields { unsigned a : 3; signed b : 11; unsigned c : 18; uint32_t rest[9]; };

OPAQUE static struct fields changed(struct fields value, int by)
{
    value.b += by;
    value.c ^= value.a;
    value.rest[value.a] = value.b;
    return value;
}

PROGRAM(copies)
{
    struct fields value;
    memcpy(&value, in, sizeof value);
    value = changed(value, in[15] & 255);
    memcpy(out, &value, sizeof value);
    struct header header;
    memcpy(&header, (const char *)in + in[14] % 32, sizeof header);
    header.length += header.delta;
    header.id ^= header.tag;
    *(struct header *)((char *)out + 41) = header;
    memset((char *)out + 64 + in[13] % 8, in[12], in[11] % 24);
    memmove((char *)out + 80 + in[10] % 8, (char *)out + 70, in[9] % 32);
    out[31] = memcmp(in, in + 1, in[8] % 4) > 0;
}

OPAQUE static uint32_t weighted_sum(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    uint32_t sum = 0;
    while (count)
        sum += count-- * va_arg(arguments, uint32_t);
    va_end(arguments);
    return sum;
}

PROGRAM(stack_frames)
{
    unsigned count = in[0] % 40 + 1;
    volatile uint16_t items[count];
    for (unsigned i = 0; i < count; i++)
        items[i] = in[i % 16] >> i % 16;
    out[0] = items[in[1] % count];
    out[1] = weighted_sum(in[2] % 8, in[3], in[4], in[5], in[6], in[7], in[8], in[9]);
}

PROGRAM(bit_tricks)
{
    uint32_t x = in[0], y = in[1];
    int32_t value = in[2];
    uint32_t results[] = {
        __builtin_popcount(x), x ? __builtin_clz(x) : 32, y ? __builtin_ctz(y) : 32,
        __builtin_bswap32(x), __builtin_bswap16(y), __builtin_parity(y), x & -x, rotate(x, y),
        value > 127 ? 127 : value < -128 ? -128 : value, value > 255 ? 255 : value < 0 ? 0 : value,
        (x & 0xffff) | y << 16, (int8_t)(x >> 8) + y, (int16_t)x * (int16_t)(y >> 16) + in[3],
        value < 0 ? -(uint32_t)value : value, x > y ? x - y : y - x, x + y < x ? ~0u : x + y,
    };
    memcpy(out, results, sizeof results);
}

PROGRAM(sponge)
{
    uint64_t lanes[5], mixed[5];
    memcpy(lanes, in, sizeof lanes);
    for (unsigned round = 0; round < 6; round++) {
        for (unsigned i = 0; i < 5; i++) {
            uint64_t lane = lanes[i] ^ lanes[(i + 4) % 5];
            unsigned turn = 11 * i + round + 1;
            mixed[2 * i % 5] = lane << turn | lane >> (64 - turn);
        }
        for (unsigned i = 0; i < 5; i++)
            lanes[i] = mixed[i] ^ (~mixed[(i + 1) % 5] & mixed[(i + 2) % 5]);
        lanes[0] ^= 0x8000000080008081 >> round;
    }
    memcpy(out, lanes, sizeof lanes);
}

static int16_t montgomery(int32_t x) { return (x - (int16_t)((int16_t)x * -3327) * 3329) >> 16; }

PROGRAM(butterflies)
{
    static int16_t twiddle = 17;
    int16_t values[32];
    memcpy(values, in, sizeof values);
    for (int half = 16; half; half /= 2) {
        for (int start = 0; start < 32; start += 2 * half) {
            twiddle = twiddle * 17 % 3329;
            for (int i = start; i < start + half; i++) {
                int16_t product = montgomery(twiddle * values[i + half]);
                values[i + half] = values[i] - product;
                values[i] += product;
            }
        }
    }
    memcpy(out, values, sizeof values);
}

static uint32_t add(uint32_t a, uint32_t b) { return a + b; }
static uint32_t divide(uint32_t a, uint32_t b) { return b ? a / b : a; }
static uint32_t turn(uint32_t a, uint32_t b) { return rotate(a, b) ^ 0x5a; }
static uint32_t delegate(uint32_t a, uint32_t b);
static uint32_t (*volatile const operations[])(uint32_t, uint32_t) = {add, divide, turn, delegate};
static uint32_t delegate(uint32_t a, uint32_t b) { return operations[a % 3](b, a); }

PROGRAM(function_pointers)
{
    uint32_t x = in[15];
    for (int i = 0; i < 16; i++) {
        out[i] = x = operations[in[i] % 4](x, in[15 - i]);
        landmark();
    }
}
