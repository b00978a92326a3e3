// A stand-in for libcuda.so.1 that runs the fused kernel on the host emulation, so that the Python backends can be
// tested through the real cuda-bindings and pycuda. It is stricter than a GPU: work waits in its stream until that is
// synchronised, and every address, context and limit is checked.
//
// Environment: EMULATED_GPU_INTEGRATED, EMULATED_GPU_MAJOR, and EMULATED_GPU_FAIL (a function that is to fail).
#include "cuda_host.h"

#include <dlfcn.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "../kanmsconv.cu"

namespace {

enum Status { kSuccess = 0, kInvalidValue = 1, kInvalidImage = 200, kInvalidContext = 201, kNotFound = 500, kUnknown = 999 };
enum Memory { kDevice, kPinned };
using Work = std::vector<std::function<void()>>;
struct Stream {
  Work work, captured;
  bool capturing = false;
};
struct Kernel {
  int shared_limit = 48 * 1024;
};

constexpr int kSharedLimit = 99 * 1024;
std::recursive_mutex mutex;
std::map<char*, std::pair<std::size_t, Memory>> allocations;
std::map<std::string, int> calls;
int primary_context;  // its address is the handle, and its value the count of retains
thread_local std::vector<void*> contexts;

int setting(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

bool allocated(const void* address, std::size_t size, bool device_only = false) {
  char* start = static_cast<char*>(const_cast<void*>(address));
  auto next = allocations.upper_bound(start);
  if (next == allocations.begin()) return false;
  const auto& [base, block] = *--next;
  return start + size <= base + block.first && (block.second == kDevice || !device_only);
}

Status allocate(void** address, std::size_t size, Memory kind) {
  *address = std::memset(std::aligned_alloc(256, (size + 255) / 256 * 256), 0xff, size);
  allocations[static_cast<char*>(*address)] = {size, kind};
  return kSuccess;
}

Status release(void* address) { return allocations.erase(static_cast<char*>(address)) ? std::free(address), kSuccess : kInvalidValue; }

Status enqueue(Stream* stream, std::function<void()> work) {
  if (!stream) return kInvalidValue;  // the default stream would wait for everyone else's work
  (stream->capturing ? stream->captured : stream->work).push_back(std::move(work));
  return kSuccess;
}

}  // namespace

#define ENTER                                        \
  const std::lock_guard lock(mutex);                 \
  ++calls[__func__];                                 \
  if (const char* name = getenv("EMULATED_GPU_FAIL"); name && std::string(__func__).starts_with(name)) return kUnknown
#define ENTER_WITH_CONTEXT \
  ENTER;                   \
  if (contexts.empty() || !primary_context) return kInvalidContext

extern "C" {

int emulated_calls(const char* name) { return calls[name]; }
int emulated_allocations() { return allocations.size(); }
int emulated_context_depth() { return contexts.size(); }
int emulated_holds(const void* address, std::size_t size) { return allocated(address, size); }

Status cuInit(unsigned) { ENTER; return kSuccess; }
Status cuDriverGetVersion(int* version) { return *version = 13000, kSuccess; }
Status cuGetErrorString(int, const char** text) { return *text = "emulated error", kSuccess; }
// NVRTC asks for the driver's private compilation cache, and does without it if the table is empty.
Status cuGetExportTable(const void** table, const void*) {
  static const void* empty[64] = {};
  return *table = empty, kSuccess;
}

Status cuDeviceGet(int* device, int ordinal) { return *device = ordinal, kSuccess; }
Status cuDeviceGetName(char* name, int size, int) { return std::strncpy(name, "Emulated GPU", size), kSuccess; }

Status cuDeviceGetAttribute(int* value, int attribute, int) {
  const std::map<int, int> known = {
      {18, setting("EMULATED_GPU_INTEGRATED", 0)}, {75, setting("EMULATED_GPU_MAJOR", 8)}, {76, 9}, {97, kSharedLimit}};
  return known.contains(attribute) ? *value = known.at(attribute), kSuccess : kInvalidValue;
}

Status cuDeviceComputeCapability(int* major, int* minor, int device) {
  return cuDeviceGetAttribute(major, 75, device), cuDeviceGetAttribute(minor, 76, device);
}

Status cuDevicePrimaryCtxRetain(void** context, int) { ENTER; return ++primary_context, *context = &primary_context, kSuccess; }
Status cuDevicePrimaryCtxRelease_v2(int) { ENTER; return primary_context ? --primary_context, kSuccess : kInvalidContext; }
Status cuCtxPushCurrent_v2(void* context) { return contexts.push_back(context), kSuccess; }
Status cuCtxGetCurrent(void** context) { return *context = contexts.empty() ? nullptr : contexts.back(), kSuccess; }

Status cuCtxPopCurrent_v2(void** context) {
  if (contexts.empty()) return kInvalidContext;
  if (context) *context = contexts.back();
  return contexts.pop_back(), kSuccess;
}

Status cuMemAlloc_v2(void** address, std::size_t size) { ENTER_WITH_CONTEXT; return allocate(address, size, kDevice); }
Status cuMemHostAlloc(void** address, std::size_t size, unsigned) { ENTER_WITH_CONTEXT; return allocate(address, size, kPinned); }
Status cuMemFree_v2(void* address) { ENTER_WITH_CONTEXT; return release(address); }
Status cuMemFreeHost(void* address) { ENTER_WITH_CONTEXT; return release(address); }
Status cuMemHostGetDevicePointer_v2(void** address, void* host, unsigned) { ENTER_WITH_CONTEXT; return *address = host, kSuccess; }

Status cuStreamCreate(Stream** stream, unsigned) { ENTER_WITH_CONTEXT; return *stream = new Stream, kSuccess; }
Status cuStreamDestroy_v2(Stream* stream) { ENTER_WITH_CONTEXT; return delete stream, kSuccess; }

Status cuStreamSynchronize(Stream* stream) {
  Work work;
  {
    ENTER_WITH_CONTEXT;
    work.swap(stream->work);
  }
  for (const auto& step : work) step();
  return kSuccess;
}

Status cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t size, Stream* stream) {
  ENTER_WITH_CONTEXT;
  return allocated(to, size, true) ? enqueue(stream, [=] { std::memcpy(to, from, size); }) : kInvalidValue;
}

Status cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t size, Stream* stream) {
  ENTER_WITH_CONTEXT;
  const bool valid = allocated(from, size, true) && allocated(to, size);
  return valid ? enqueue(stream, [=] { std::memcpy(to, from, size); }) : kInvalidValue;
}

Status cuLaunchHostFunc(Stream* stream, void (*function)(void*), void* data) {
  ENTER_WITH_CONTEXT;
  return enqueue(stream, [=] { function(data); });
}

Status cuModuleLoadData(Kernel** module, const void* image) {
  ENTER_WITH_CONTEXT;
  return std::memcmp(image, "\177ELF", 4) ? kInvalidImage : (*module = new Kernel, kSuccess);
}

Status cuModuleLoadDataEx(Kernel** module, const void* image, unsigned count, int*, void** values) {
  for (unsigned log = 1; log < count; log += 2) values[log] = nullptr;  // the sizes of pycuda's two logs
  return cuModuleLoadData(module, image);
}

Status cuModuleUnload(Kernel* module) { ENTER_WITH_CONTEXT; return delete module, kSuccess; }
Status cuModuleGetFunction(Kernel** kernel, Kernel* module, const char* name) {
  return std::strcmp(name, "kanmsconv") ? kNotFound : (*kernel = module, kSuccess);
}
Status cuFuncSetBlockShape(Kernel*, int, int, int) { return kSuccess; }
Status cuFuncSetAttribute(Kernel* kernel, int attribute, int value) {
  return attribute == 8 && value <= kSharedLimit ? kernel->shared_limit = value, kSuccess : kInvalidValue;
}

Status cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                      unsigned shared, Stream* stream, void** pointers, void** packed) {
  ENTER_WITH_CONTEXT;
  struct {
    float* arrays[4];
    int shape[5];
  } given;
  for (int i = 0; pointers && i < 4; ++i) given.arrays[i] = *static_cast<float**>(pointers[i]);
  for (int i = 0; pointers && i < 5; ++i) given.shape[i] = *static_cast<int*>(pointers[4 + i]);
  if (!pointers) std::memcpy(&given, packed[1], sizeof given.arrays + sizeof given.shape);
  using namespace bearing_edge;
  const auto [window, classes, standardise, splines, channels] = given.shape;
  const std::size_t sizes[] = {blocks * channels * window, std::size_t(weight_words(classes)), blocks * classes, blocks * kFeatures};
  for (int i = 0; i < 4; ++i) {
    if (!allocated(given.arrays[i], 4 * sizes[i])) return kInvalidValue;
  }
  if (!blocks || threads != kThreads || int(shared) != shared_bytes(window) || int(shared) > kernel->shared_limit) {
    return kInvalidValue;
  }
  return enqueue(stream, [=] {
    emulation::launch(blocks, threads, shared, [&given] {
      const auto& [a, s] = given;
      kanmsconv(a[0], a[1], a[2], a[3], s[0], s[1], s[2], s[3], s[4]);
    });
  });
}

Status cuStreamBeginCapture_v2(Stream* stream, int) { ENTER_WITH_CONTEXT; return stream->capturing = true, kSuccess; }
Status cuStreamEndCapture(Stream* stream, Work** graph) {
  Work captured = std::move(stream->captured);
  stream->capturing = false;
  ENTER_WITH_CONTEXT;
  return *graph = new Work(std::move(captured)), kSuccess;
}
Status cuGraphInstantiateWithFlags(Work** ready, Work* graph, unsigned long long) { ENTER_WITH_CONTEXT; return *ready = new Work(*graph), kSuccess; }
Status cuGraphDestroy(Work* graph) { return delete graph, kSuccess; }
Status cuGraphExecDestroy(Work* ready) { return delete ready, kSuccess; }
Status cuGraphLaunch(Work* ready, Stream* stream) {
  ENTER_WITH_CONTEXT;
  stream->work.insert(stream->work.end(), ready->begin(), ready->end());
  return kSuccess;
}

Status cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* found) {
  void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  const std::string plain = std::strcmp(name, "cuGraphInstantiate") ? name : "cuGraphInstantiateWithFlags";
  *function = dlsym(self, (plain + "_v2").c_str());
  if (!*function) *function = dlsym(self, plain.c_str());
  if (found) *found = !*function;
  return kSuccess;
}

}  // extern "C"
