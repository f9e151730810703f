// A parameter's kind, as signature.rs numbers them.
template <class gpuspec_t> struct gpuspec_kind { static const int gpuspec_is = __is_enum(gpuspec_t) ? 3 : 5; };
template <class gpuspec_t> struct gpuspec_kind<gpuspec_t*> { static const int gpuspec_is = 1; };
template <class gpuspec_t> struct gpuspec_kind<gpuspec_t* __restrict__> { static const int gpuspec_is = 1; };
template <class gpuspec_t> struct gpuspec_kind<gpuspec_t&> { static const int gpuspec_is = 6; };
#define GPUSPEC_KIND(type, kind) template <> struct gpuspec_kind<type> { static const int gpuspec_is = kind; };
GPUSPEC_KIND(bool, 2)
GPUSPEC_KIND(char, 3) GPUSPEC_KIND(signed char, 3) GPUSPEC_KIND(unsigned char, 3)
GPUSPEC_KIND(short, 3) GPUSPEC_KIND(unsigned short, 3) GPUSPEC_KIND(int, 3) GPUSPEC_KIND(unsigned, 3)
GPUSPEC_KIND(long, 3) GPUSPEC_KIND(unsigned long, 3) GPUSPEC_KIND(long long, 3) GPUSPEC_KIND(unsigned long long, 3)
GPUSPEC_KIND(float, 4) GPUSPEC_KIND(double, 4)
#undef GPUSPEC_KIND

// Whether a kernel may write through a parameter. The answers reach us in the mangled name of an empty kernel.
template <class gpuspec_t> struct gpuspec_writable { static const bool gpuspec_is = true; };
template <class gpuspec_t> struct gpuspec_writable<const gpuspec_t*> { static const bool gpuspec_is = false; };
template <class gpuspec_t> struct gpuspec_writable<const gpuspec_t* __restrict__> { static const bool gpuspec_is = false; };
template <bool... gpuspec_bs> struct gpuspec_answers {};
template <class gpuspec_t> __global__ void gpuspec_report() {}

template <class... gpuspec_ts> struct gpuspec_list {
    static const int gpuspec_count = sizeof...(gpuspec_ts);
    typedef gpuspec_answers<gpuspec_writable<gpuspec_ts>::gpuspec_is...> gpuspec_writes;
};
template <class... gpuspec_ts> __device__ gpuspec_list<gpuspec_ts...> gpuspec_parameters(void (*)(gpuspec_ts...));

// A parameter's kind and size as one number; 0 past the last.
template <int gpuspec_k, class gpuspec_all> struct gpuspec_parameter { static const int gpuspec_is = 0; };
template <int gpuspec_k, class gpuspec_t, class... gpuspec_ts>
struct gpuspec_parameter<gpuspec_k, gpuspec_list<gpuspec_t, gpuspec_ts...> > {
    static const int gpuspec_is = gpuspec_k == 0
        ? gpuspec_kind<gpuspec_t>::gpuspec_is * 100000 + int(sizeof(gpuspec_t))
        : gpuspec_parameter<gpuspec_k - 1, gpuspec_list<gpuspec_ts...> >::gpuspec_is;
};

// A compiler's log shows a failed template's arguments, which is how the first reaches us.
template <long long gpuspec_found, bool gpuspec_fits> struct gpuspec_verdict {
    static_assert(gpuspec_fits, "the launch does not fit the kernel");
};
