// Calls a kernel as a driver does, from a pointer to each of its parameters.
#pragma once

namespace kiln::emulator {

template <class... Parameters>
struct List {};

template <class T>
T* pointer_to(List<T>);
template <class T>
T* pointer_to(List<T&>);

template <class Kernel, class... Values>
void call(Kernel kernel, List<>, void* const* /*pointers*/, Values&... values) {
  kernel(values...);
}

template <class Kernel, class First, class... Rest, class... Values>
void call(Kernel kernel, List<First, Rest...>, void* const* pointers, Values&... values) {
  call(kernel, List<Rest...>{}, pointers + 1, values...,
       *static_cast<decltype(pointer_to(List<First>{}))>(*pointers));
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void* const* pointers) {
  call(kernel, List<Parameters...>{}, pointers);
}

// They end with a 0.
template <class... Parameters>
const int* sizes_of(void (* /*kernel*/)(Parameters...)) {
  static const int kSizes[] = {sizeof(Parameters)..., 0};
  return kSizes;
}

}  // namespace kiln::emulator
