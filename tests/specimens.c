/* Functions for the tests of the campaign layer; specimens_asm.S has the others. */
#include <stdint.h>
#include <string.h>

/* A stand-in for a board's driver, which campaigns replace. */
__attribute__((noinline)) uint32_t board_random_word(void)
{
    return *(volatile uint32_t *)0x40001000;
}

void copy(void *to, const void *from, size_t length)
{
    memcpy(to, from, length);
}

uint32_t read_word(const volatile uint32_t *address)
{
    return *address;
}

/* Only the mask keeps y[0] from being x. */
void remask(volatile uint32_t y[2], const volatile uint32_t x[2])
{
    uint32_t mask = board_random_word();
    uint32_t masked = x[0] ^ mask;

    __asm__ volatile("" : "+r"(masked));
    y[0] = masked ^ x[1];
    y[1] = mask;
}

uint32_t table[4];
uint32_t state[4] = {1, 2, 3, 4};
const uint32_t constants[2] = {5, 6};

void fill_table(void)
{
    for (int i = 0; i < 4; i++)
        table[i] = 10 * i;
}

void add_state_to_table(void)
{
    for (int i = 0; i < 4; i++)
        table[i] += state[i];
}

/* The linker keeps what this refers to. */
void sound(void);

void keep_all(const void *volatile *sink)
{
    const void *const all[] = {
        sound, copy, read_word, remask, constants, fill_table, add_state_to_table, memcmp, strlen,
    };

    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        *sink = all[i];
}
