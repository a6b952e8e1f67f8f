/* Scans over the contiguous arrays of a pod view.
 *
 * The loops are plain C that the compiler vectorises. x86-64 compares 64-bit lanes only from AVX2 on, so there they
 * are compiled twice and the processor is asked which to use. */
#include <stdint.h>

/* The least item that is at least `bound`, or INT64_MAX; and the greatest item, or 0. */
#define DEFINE_VIEW_SCANS(suffix, attributes)                                                              \
    attributes static int64_t least_from_##suffix(const int64_t *items, int32_t count, int64_t bound) {   \
        int64_t least = INT64_MAX;                                                                         \
        for (int32_t i = 0; i < count; i++) {                                                              \
            int64_t item = (items[i] | -(int64_t)(items[i] < bound)) & INT64_MAX;                          \
            least = item < least ? item : least;                                                           \
        }                                                                                                  \
        return least;                                                                                      \
    }                                                                                                      \
    attributes static int64_t greatest_##suffix(const int64_t *items, int32_t count) {                     \
        int64_t most = 0;                                                                                  \
        for (int32_t i = 0; i < count; i++)                                                                \
            most = items[i] > most ? items[i] : most;                                                      \
        return most;                                                                                       \
    }

DEFINE_VIEW_SCANS(anywhere, )

#if defined(__x86_64__) && defined(__GNUC__)
DEFINE_VIEW_SCANS(avx2, __attribute__((target("avx2"))))
#define VIEW_SCAN(name, ...) (__builtin_cpu_supports("avx2") ? name##_avx2(__VA_ARGS__) : name##_anywhere(__VA_ARGS__))
#else
#define VIEW_SCAN(name, ...) name##_anywhere(__VA_ARGS__)
#endif

#define least_from(...) VIEW_SCAN(least_from, __VA_ARGS__)
#define greatest_of(...) VIEW_SCAN(greatest, __VA_ARGS__)
