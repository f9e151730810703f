// Floats of 8 and 16 bits. Arithmetic is done in float, and rounds when it is stored.
#pragma once

namespace stand_in {

// `largest` is the code of the largest finite value. The 8-bit formats saturate, as HIP's conversions do.
template <class Bits, int fraction, int bias, unsigned largest, bool has_infinity> struct Minifloat {
    static constexpr unsigned sign = 1u << (8 * sizeof(Bits) - 1);
    // The fnuz formats give every code but negative zero to finite values.
    static constexpr bool fnuz = largest == sign - 1;
    // HIP names an 8-bit format by this number.
    static constexpr int __default_interpret = (fraction == 2) + 2 * fnuz;

    Bits __x;

    Minifloat() = default;
    template <class T, class = decltype(double(T()))> Minifloat(T value) : __x(encode(double(value))) {}

    operator float() const {
        unsigned code = __x & (sign - 1), exponent = code >> fraction, digits = code & ((1u << fraction) - 1);
        if (fnuz ? __x == sign : code > largest + has_infinity) return __builtin_nanf("");
        float size = code > largest ? __builtin_inff()
                     : exponent     ? __builtin_ldexpf(digits | 1u << fraction, int(exponent) - bias - fraction)
                                    : __builtin_ldexpf(digits, 1 - bias - fraction);
        return __x & sign ? -size : size;
    }

    Minifloat& operator+=(float other) { return *this = *this + other; }
    Minifloat& operator-=(float other) { return *this = *this - other; }
    Minifloat& operator*=(float other) { return *this = *this * other; }
    Minifloat& operator/=(float other) { return *this = *this / other; }

    static Bits encode(double value, bool saturate = sizeof(Bits) == 1) {
        if (value != value) return fnuz ? sign : sign - 1;
        double size = __builtin_fmin(__builtin_fabs(value), 0x1p200);
        int exponent = __builtin_ilogb(__builtin_fmax(size, __builtin_ldexp(1, 1 - bias)));
        unsigned code = ((exponent + bias - 1) << fraction) + unsigned(__builtin_rint(__builtin_ldexp(size, fraction - exponent)));
        if (code > largest) code = saturate ? largest : largest + 1;
        return __builtin_signbit(value) && (code || !fnuz) ? code | sign : code;
    }
};

using Half = Minifloat<unsigned short, 10, 15, 0x7bff, true>;
using Bfloat = Minifloat<unsigned short, 7, 127, 0x7f7f, true>;

}  // namespace stand_in
