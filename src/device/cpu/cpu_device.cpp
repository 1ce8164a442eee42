#include "../devices.hpp"
#include "../host_fft.hpp"
#include "tuned_kernels.hpp"
#include "verglas/runtime/host_runtime.hpp"

namespace verglas::device {
namespace {

int threads_of(runtime::Stream& stream) {
  return dynamic_cast<runtime::HostStream&>(stream).threads();
}

class CpuDevice final : public Device {
 public:
  runtime::Runtime& runtime() override { return runtime_; }

  [[nodiscard]] Tuning tuning() const override { return tuning_of(Kind::kCpu); }

  Index work_bytes(runtime::Stream& /*stream*/, const FftShape& /*shape*/) override { return 0; }

 private:
  void run(runtime::Stream& stream, const kernels::AnyKernel& any) override {
    const auto dispatch = [&]<typename Kernel>(const Kernel& kernel) {
      if constexpr (kernels::GpuOnly<Kernel>) {
        report_broken_invariant("a kernel that the CPU can run", __FILE__, __LINE__);
      } else if constexpr (cpu::PlainOnCpu<Kernel>) {
        cpu::run_plain(any, kernel.blocks(), threads_of(stream));
      } else if constexpr (std::is_same_v<Kernel, kernels::InsertPoses>) {
        cpu::run_tuned(kernel, locks_);
      } else if constexpr (std::is_same_v<Kernel, kernels::TransformLines>) {
        cpu::run_tuned(kernel, line_plans_, threads_of(stream));
      } else if constexpr (requires { cpu::run_tuned(kernel, 1); }) {
        cpu::run_tuned(kernel, threads_of(stream));
      } else {
        cpu::run_tuned(kernel);
      }
    };
    std::visit(dispatch, any);
  }

  void transform(runtime::Stream& stream, const FftShape& shape, void* in, void* out,
                 View<std::byte> /*work*/) override {
    if (shape.type != FftShape::Type::kImages) return fft_.run(shape, in, out, threads_of(stream));
    cpu::transform_images(static_cast<const float*>(in), shape.length, shape.count,
                          static_cast<kernels::Complex*>(out), line_plans_, threads_of(stream));
  }

  runtime::HostRuntime runtime_;
  HostFft fft_;
  cpu::LinePlans line_plans_;
  cpu::StripeLocks locks_;
};

}  // namespace

std::unique_ptr<Device> open_cpu() { return std::make_unique<CpuDevice>(); }

}  // namespace verglas::device
