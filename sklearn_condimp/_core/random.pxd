# SplitMix64: any integer is a good seed, so each exchange can have its own stream.

from libc.stdint cimport int32_t, uint64_t


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t substream(uint64_t seed, uint64_t key) noexcept nogil:
    seed = next_random(&seed) + key
    return next_random(&seed)


cdef inline int32_t random_below(uint64_t* state, uint64_t bound) noexcept nogil:
    return <int32_t>(((next_random(state) >> 32) * bound) >> 32)
