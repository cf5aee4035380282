/*
 * The peer: a native Unicorn hook that writes one sample for each instruction, the Hamming weight
 * and distance of the core registers that it wrote. It does no statistics.
 */
#include <stdint.h>
#include <unicorn/unicorn.h>

enum { REGISTERS = 15, RING = 1 << 16 };

struct tracer {
    uint64_t instructions;
    uint64_t code_start, code_size;
    const uint16_t *written; /* for each halfword of code, a bit for each register to read */
    uint32_t pending, old[REGISTERS];
    uint64_t random;
    uint16_t samples[RING];
};

static struct tracer tracer;

static const int names[REGISTERS] = {
    UC_ARM_REG_R0,  UC_ARM_REG_R1,  UC_ARM_REG_R2,  UC_ARM_REG_R3, UC_ARM_REG_R4,
    UC_ARM_REG_R5,  UC_ARM_REG_R6,  UC_ARM_REG_R7,  UC_ARM_REG_R8, UC_ARM_REG_R9,
    UC_ARM_REG_R10, UC_ARM_REG_R11, UC_ARM_REG_R12, UC_ARM_REG_SP, UC_ARM_REG_LR,
};

/* Runs before each instruction, so it samples the one before. */
static void on_instruction(uc_engine *uc, uint64_t address, uint32_t size, void *unused)
{
    unsigned sample = 0;

    (void)size, (void)unused;
    for (uint32_t left = tracer.pending; left != 0; left &= left - 1) {
        int number = __builtin_ctz(left);
        uint32_t value;
        uc_reg_read(uc, names[number], &value);
        sample += __builtin_popcount(value) + __builtin_popcount(value ^ tracer.old[number]);
        tracer.old[number] = value;
    }
    tracer.samples[tracer.instructions++ % RING] = sample;
    address -= tracer.code_start;
    tracer.pending = address < tracer.code_size ? tracer.written[address / 2] : 0;
}

/* The F4's RNG: always ready. */
static uint64_t read_rng(uc_engine *uc, uint64_t offset, unsigned size, void *unused)
{
    (void)uc, (void)size, (void)unused;
    tracer.random = tracer.random * 6364136223846793005u + 1442695040888963407u;
    return offset % 16 == 8 ? tracer.random >> 32 : 1;
}

int install(uc_engine *uc, const uint16_t *written, uint64_t start, uint64_t size, uint64_t rng)
{
    uc_hook hook;

    tracer.code_start = start, tracer.code_size = size, tracer.written = written;
    if (rng != 0 && uc_mmio_map(uc, rng, 1024, read_rng, NULL, NULL, NULL) != UC_ERR_OK)
        return -1;
    return uc_hook_add(uc, &hook, UC_HOOK_CODE, on_instruction, NULL, 1, 0);
}

uint64_t instructions(void)
{
    return tracer.instructions;
}

const uint16_t *samples(void)
{
    return tracer.samples;
}
