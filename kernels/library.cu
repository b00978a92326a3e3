// The C interface of bearing_edge.h around the fused kernel.
#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>

#include "bearing_edge.h"
#include "kanmsconv.cu"
#include "weights_file.h"

namespace {

constexpr std::size_t kChunk = 1024;  // windows in one launch
constexpr double kTolerance = 1e-2;   // relative RMS of FP16 logits
thread_local std::string last_error;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// A failure to release can only repeat an error that an earlier call has reported.
struct Release {
  void operator()(float* memory) const { cudaFree(memory); }
};
using DeviceFloats = std::unique_ptr<float, Release>;

DeviceFloats allocate(std::size_t count) {
  float* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(float)));
  return DeviceFloats(memory);
}

struct Stream {
  Stream() { check(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking)); }
  ~Stream() { cudaStreamDestroy(handle); }
  cudaStream_t handle = nullptr;
};

// Leaves the calling thread on the device that it was on.
struct OnDevice {
  explicit OnDevice(int device) {
    check(cudaGetDevice(&previous));
    check(cudaSetDevice(device));
  }
  ~OnDevice() { cudaSetDevice(previous); }
  int previous = 0;
};

}  // namespace

struct bearing_edge_model {
  explicit bearing_edge_model(const char* path) : file(path) {
    check(cudaGetDevice(&device));
    // The limit belongs to the kernel, not to this model, so it must suit every model in the process.
    check(cudaFuncSetAttribute(kanmsconv, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               bearing_edge::shared_bytes(bearing_edge::kLongestWindow)));
    copy(weights.get(), file.weights.data(), file.weights.size(), cudaMemcpyHostToDevice);
    check_against_probes();
  }

  void run(const float* host_windows, std::size_t count, float* host_logits, float* host_features) {
    const std::lock_guard<std::mutex> lock(mutex);
    const OnDevice on_device(device);
    auto& shape = file.header;
    float* buffers[] = {windows.get(), weights.get(), logits.get(), features.get()};
    void* arguments[] = {buffers,       buffers + 1,    buffers + 2,        buffers + 3,
                         &shape.window, &shape.classes, &shape.standardise, &shape.splines};
    for (std::size_t done = 0; done < count; done += kChunk) {
      const unsigned size = std::min(kChunk, count - done);
      copy(windows.get(), host_windows + done * shape.window, size * shape.window, cudaMemcpyHostToDevice);
      check(cudaLaunchKernel(kanmsconv, dim3{size}, dim3{bearing_edge::kThreads}, arguments,
                             bearing_edge::shared_bytes(shape.window), stream.handle));
      copy(host_logits + done * shape.classes, logits.get(), size * shape.classes, cudaMemcpyDeviceToHost);
      if (host_features) {
        copy(host_features + done * BEARING_EDGE_FEATURES, features.get(), size * BEARING_EDGE_FEATURES,
             cudaMemcpyDeviceToHost);
      }
    }
    check(cudaStreamSynchronize(stream.handle));
  }

  bearing_edge::WeightsFile file;

 private:
  void copy(float* to, const float* from, std::size_t count, cudaMemcpyKind kind) {
    check(cudaMemcpyAsync(to, from, count * sizeof(float), kind, stream.handle));
  }

  void check_against_probes() {
    std::vector<float> actual(file.probe_logits.size());
    run(file.probe_windows.data(), file.header.probes, actual.data(), nullptr);
    double error = 0, size = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      error += std::pow(actual[i] - file.probe_logits[i], 2);
      size += std::pow(file.probe_logits[i], 2);
    }
    if (!(std::sqrt(error) <= kTolerance * std::sqrt(size))) {
      throw std::runtime_error("the kernel doesn't reproduce the outputs stored with these weights");
    }
  }

  int device = 0;
  std::mutex mutex;
  Stream stream;
  DeviceFloats weights = allocate(file.weights.size()), windows = allocate(kChunk * file.header.window);
  DeviceFloats logits = allocate(kChunk * file.header.classes), features = allocate(kChunk * BEARING_EDGE_FEATURES);
};

bearing_edge_model* bearing_edge_open(const char* weights_path) try {
  if (!weights_path) throw std::runtime_error("the path is NULL");
  return new bearing_edge_model(weights_path);
} catch (const std::exception& error) {
  last_error = error.what();
  return nullptr;
}

int bearing_edge_run(bearing_edge_model* model, const float* windows, size_t count, float* logits, float* features) try {
  if (!model || (count && !(windows && logits))) throw std::runtime_error("the model, windows or logits are NULL");
  model->run(windows, count, logits, features);
  return 0;
} catch (const std::exception& error) {
  last_error = error.what();
  return 1;
}

void bearing_edge_close(bearing_edge_model* model) { delete model; }
int bearing_edge_window(const bearing_edge_model* model) { return model->file.header.window; }
int bearing_edge_classes(const bearing_edge_model* model) { return model->file.header.classes; }
double bearing_edge_sample_rate(const bearing_edge_model* model) { return model->file.header.sample_rate; }
const char* bearing_edge_error(void) { return last_error.c_str(); }

const char* bearing_edge_label(const bearing_edge_model* model, int index) {
  return index >= 0 && index < model->file.header.classes ? model->file.labels[index].c_str() : nullptr;
}
