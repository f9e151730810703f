#ifndef GPUSPEC_STDDEF_H
#define GPUSPEC_STDDEF_H
typedef decltype(sizeof 0) size_t;
namespace std { using ::size_t; using ::ptrdiff_t; typedef decltype(nullptr) nullptr_t; }
#ifndef NULL
#define NULL 0
#endif
#ifndef offsetof
#define offsetof(type, field) ((size_t)GPUSPEC_OFFSET(type, field))
#endif
#endif
