/* wheelkiln puts this in front of glibc's <bits/mathcalls.h>.

   glibc declares cospi and sinpi from 2.41, and rsqrt from 2.42, as noexcept. An older CUDA declares them without, so
   nvcc rejects every file. Here glibc's get other names, and CUDA code sees what it would with an older glibc. */

#pragma GCC system_header

#if defined __CUDACC__ && !__MATH_DECLARING_FLOATN

#define cospi __glibc_cospi
#define sinpi __glibc_sinpi
#define rsqrt __glibc_rsqrt

/* glibc expects such a macro for each function. */
#define __DECL_SIMD___glibc_cospi
#define __DECL_SIMD___glibc_cospif
#define __DECL_SIMD___glibc_cospil
#define __DECL_SIMD___glibc_sinpi
#define __DECL_SIMD___glibc_sinpif
#define __DECL_SIMD___glibc_sinpil
#define __DECL_SIMD___glibc_rsqrt
#define __DECL_SIMD___glibc_rsqrtf
#define __DECL_SIMD___glibc_rsqrtl

#include_next <bits/mathcalls.h>

#undef cospi
#undef sinpi
#undef rsqrt

#else
#include_next <bits/mathcalls.h>
#endif
