// A type's kind, as signature.rs numbers them.
template <class gpuspec_t> struct gpuspec_kind { static const int gpuspec_is = __is_enum(gpuspec_t) ? 3 : 5; };
template <class gpuspec_t> struct gpuspec_kind<const gpuspec_t> : gpuspec_kind<gpuspec_t> {};
template <class gpuspec_t> struct gpuspec_kind<volatile gpuspec_t> : gpuspec_kind<gpuspec_t> {};
template <class gpuspec_t> struct gpuspec_kind<const volatile gpuspec_t> : gpuspec_kind<gpuspec_t> {};
template <class gpuspec_t> struct gpuspec_kind<gpuspec_t* __restrict__> : gpuspec_kind<gpuspec_t*> {};
template <class gpuspec_t> struct gpuspec_kind<gpuspec_t*> { static const int gpuspec_is = 1; };
template <class gpuspec_t> struct gpuspec_kind<gpuspec_t&> { static const int gpuspec_is = 6; };
template <class gpuspec_t> struct gpuspec_kind<const gpuspec_t*> { static const int gpuspec_is = 7; };
struct gpuspec_absent {};
#define GPUSPEC_KIND(type, kind) template <> struct gpuspec_kind<type> { static const int gpuspec_is = kind; };
GPUSPEC_KIND(gpuspec_absent, 0)
GPUSPEC_KIND(bool, 2)
GPUSPEC_KIND(char, 3) GPUSPEC_KIND(signed char, 3) GPUSPEC_KIND(unsigned char, 3)
GPUSPEC_KIND(short, 3) GPUSPEC_KIND(unsigned short, 3) GPUSPEC_KIND(int, 3) GPUSPEC_KIND(unsigned, 3)
GPUSPEC_KIND(long, 3) GPUSPEC_KIND(unsigned long, 3) GPUSPEC_KIND(long long, 3) GPUSPEC_KIND(unsigned long long, 3)
GPUSPEC_KIND(float, 4) GPUSPEC_KIND(double, 4)
#undef GPUSPEC_KIND

// A parameter or a field. An array of any rank is so many of its element.
template <class gpuspec_t, long long gpuspec_at = 0, long long gpuspec_many = 1> struct gpuspec_value {
    typedef gpuspec_t gpuspec_element;
    static const long long gpuspec_offset = gpuspec_at, gpuspec_count = gpuspec_many;
};
template <class gpuspec_t, decltype(sizeof 0) gpuspec_n, long long gpuspec_at, long long gpuspec_many>
struct gpuspec_value<gpuspec_t[gpuspec_n], gpuspec_at, gpuspec_many>
    : gpuspec_value<gpuspec_t, gpuspec_at, gpuspec_many * gpuspec_n> {};
#define GPUSPEC_NUMBERS(value) value::gpuspec_offset, value::gpuspec_count, \
    gpuspec_kind<value::gpuspec_element>::gpuspec_is, sizeof(value::gpuspec_element)

template <class... gpuspec_ts> struct gpuspec_list { static const int gpuspec_count = sizeof...(gpuspec_ts); };
template <class... gpuspec_ts>
__host__ __device__ gpuspec_list<gpuspec_ts...> gpuspec_parameters(void (*)(gpuspec_ts...));

template <int gpuspec_k, class gpuspec_all> struct gpuspec_parameter : gpuspec_value<gpuspec_absent> {};
template <class gpuspec_t, class... gpuspec_ts>
struct gpuspec_parameter<0, gpuspec_list<gpuspec_t, gpuspec_ts...> > : gpuspec_value<gpuspec_t> {};
template <int gpuspec_k, class gpuspec_t, class... gpuspec_ts>
struct gpuspec_parameter<gpuspec_k, gpuspec_list<gpuspec_t, gpuspec_ts...> >
    : gpuspec_parameter<gpuspec_k - 1, gpuspec_list<gpuspec_ts...> > {};

// NVRTC lacks the usual built-in for a field's offset.
#if defined(__CUDACC_RTC__) && !defined(__clang__)
#define GPUSPEC_OFFSET(type, field) (long long)__INTADDR__(&((type*)0)->field)
#else
#define GPUSPEC_OFFSET(type, field) __builtin_offsetof(type, field)
#endif
// Declares `probe<S>`, which is the field of that name, or is absent where S has none that can be set.
#define GPUSPEC_FIELD(probe, field) \
    template <class gpuspec_s, bool = true> struct probe : gpuspec_value<gpuspec_absent> {}; \
    template <class gpuspec_s> struct probe<gpuspec_s, sizeof(((gpuspec_s*)0)->field) != 0> \
        : gpuspec_value<decltype(((gpuspec_s*)0)->field), GPUSPEC_OFFSET(gpuspec_s, field)> {};

// The answers reach us in the mangled name of an empty kernel.
template <long long... gpuspec_ns> struct gpuspec_numbers {};
template <class gpuspec_t> __global__ void gpuspec_report() {}
