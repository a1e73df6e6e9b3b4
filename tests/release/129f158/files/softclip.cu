template <class T>
__device__ T softclip(T x, T top) {
  return top * tanh(x / top);
}
