/* The scan across clusters, one block of the index at a time.
 *
 * A block is rows of LANES numbers: first the keys, then one row for each axis. The loops are plain C that the
 * compiler vectorises. x86-64 compares 64-bit lanes only from AVX2 on, so there they are compiled twice and the
 * processor is asked which to use. */
#include <stdint.h>

#define LANES 16

/* The highest key below `below` among lanes that have `amounts[i]` in row `rows[i]`, or -1. */
#define DEFINE_BEST_KEY(name, attributes)                                                               \
    attributes static int64_t name(const int64_t *block, const int32_t *rows, const int64_t *amounts,   \
                                   int32_t count, int64_t below) {                                      \
        int64_t keys[LANES], best = -1;                                                                 \
        _Pragma("GCC unroll 4") for (int lane = 0; lane < LANES; lane++)                                \
            keys[lane] = block[lane] | -(int64_t)(block[lane] >= below);                                \
        for (int32_t i = 0; i < count; i++) {                                                           \
            const int64_t *have = block + rows[i] * LANES, amount = amounts[i];                         \
            _Pragma("GCC unroll 4") for (int lane = 0; lane < LANES; lane++)                            \
                keys[lane] |= -(int64_t)(have[lane] < amount);                                          \
        }                                                                                               \
        _Pragma("GCC unroll 4") for (int lane = 0; lane < LANES; lane++)                                \
            best = keys[lane] > best ? keys[lane] : best;                                               \
        return best;                                                                                    \
    }

DEFINE_BEST_KEY(best_key_anywhere, )

#if defined(__x86_64__) && defined(__GNUC__)
DEFINE_BEST_KEY(best_key_avx2, __attribute__((target("avx2"))))
#define best_key(...) (__builtin_cpu_supports("avx2") ? best_key_avx2(__VA_ARGS__) : best_key_anywhere(__VA_ARGS__))
#else
#define best_key best_key_anywhere
#endif
