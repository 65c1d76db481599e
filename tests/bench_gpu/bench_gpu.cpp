// Times the attention, quantize and sum kernels on one GPU beside a copy, and burn's GEMMs beside unchecked ones.
// docs/gpu-timings.md has the method.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include "core/convert.h"
#include "core/error.h"
#include "core/random.h"
#include "kernels/attention.h"
#include "kernels/copy.h"
#include "kernels/cuda/check.h"
#include "kernels/launch.h"
#include "kernels/quantize.h"
#include "screen/gemm_test.h"

namespace rankcheck {
namespace {

constexpr int kHeadDim = 128;
constexpr double kShareOfCopyWanted = 0.8;
constexpr double kShareOfUncheckedWanted = 0.9;

struct AttentionShape {
    int batch;
    int heads;
    int tokens;
};

struct Workload {
    std::vector<AttentionShape> attention;
    int64_t rows;
    int64_t hidden;
    int rounds;
    int calls;  // in a round
};

// Even the codes alone are larger than a GPU's cache.
const Workload kOnGpu = {{{4, 16, 4096}, {1, 16, 16384}}, 32768, 8192, 7, 10};
const Workload kOnEmulator = {{{1, 1, 64}}, 2, 256, 1, 1};

class DeviceBuffer {
  public:
    DeviceBuffer(Device& device, int64_t bytes) : device_(device), data_(device.allocate(bytes)) {}
    ~DeviceBuffer() { device_.release(data_); }
    DeviceBuffer(const DeviceBuffer&) = delete;
    DeviceBuffer& operator=(const DeviceBuffer&) = delete;

    std::byte* data() const { return data_; }

    // A GPU draws less power on zeros, and so runs faster.
    void fill_with_bf16_normals(int64_t count, std::string_view stream) const {
        constexpr int64_t kPiece = 1 << 20;
        std::vector<double> values;
        Bytes bytes;
        for (int64_t first = 0; first < count; first += kPiece) {
            values.resize(std::min(kPiece, count - first));
            bytes.resize(2 * values.size());
            Random(0, 0, stream).normal(first, values);
            store_array(DType::Bf16, values, bytes.data());
            device_.upload(data_ + 2 * first, bytes);
        }
    }

  private:
    Device& device_;
    std::byte* data_;
};

class GpuBench {
  public:
    explicit GpuBench(Device& device)
        : device_(device), emulated_(device.name() == "emulated"), work_(emulated_ ? kOnEmulator : kOnGpu) {}

    // Prints a table, and returns it as CSV.
    std::string run() {
        fmt::print("{}\n", emulated_ ? "The GPU is emulated, so these figures mean nothing." : device_.name());
        for (const AttentionShape& shape : work_.attention) time_attention(shape);
        time_streams();
        time_gemms();
        return csv_;
    }

  private:
    // The median over the rounds, after one that warms up.
    double microseconds_of(const std::function<void()>& call) const {
        device_.forget_marks();
        int last = 0;
        for (int round = 0; round <= work_.rounds; ++round) {
            for (int i = 0; i < work_.calls; ++i) call();
            last = device_.mark();
        }
        while (!device_.reached(last)) std::this_thread::yield();
        std::vector<double> times;
        for (int mark = 0; mark < last; ++mark) times.push_back(device_.between_us(mark, mark + 1) / work_.calls);
        std::sort(times.begin(), times.end());
        return times[times.size() / 2];
    }

    void time_attention(const AttentionShape& shape) {
        const int64_t token = int64_t{shape.heads} * kHeadDim;
        const int64_t count = token * shape.tokens * shape.batch;
        const DeviceBuffer q(device_, 2 * count), k(device_, 2 * count), v(device_, 2 * count), out(device_, 2 * count);
        q.fill_with_bf16_normals(count, "q");
        k.fill_with_bf16_normals(count, "k");
        v.fill_with_bf16_normals(count, "v");
        const kernels::HeadStrides strides{token * shape.tokens, token, kHeadDim};
        for (const bool causal : {false, true}) {
            const kernels::AttentionArgs args{.dtype = DType::Bf16,
                                              .q = q.data(),
                                              .k = k.data(),
                                              .v = v.data(),
                                              .out = out.data(),
                                              .q_strides = strides,
                                              .k_strides = strides,
                                              .v_strides = strides,
                                              .out_strides = strides,
                                              .batch = shape.batch,
                                              .q_len = shape.tokens,
                                              .kv_len = shape.tokens,
                                              .heads = shape.heads,
                                              .head_dim = kHeadDim,
                                              .scale = 1 / std::sqrt(static_cast<float>(kHeadDim)),
                                              .right = causal ? 0 : -1};
            std::string_view kernel;
            const double time = microseconds_of([&] { kernel = kernels::launch(device_, args); });
            const double flop = (causal ? 2.0 : 4.0) * static_cast<double>(count) * shape.tokens;
            report(kernel, causal ? "causal" : "full",
                   fmt::format("{}x{}x{}x{}", shape.batch, shape.tokens, shape.heads, kHeadDim), time,
                   flop / time / 1e6, "TFLOP/s", "");
        }
    }

    void time_streams() {
        const int64_t bytes = 2 * work_.rows * work_.hidden;
        const DeviceBuffer x(device_, bytes), out(device_, bytes);
        x.fill_with_bf16_normals(bytes / 2, "x");
        const double time = microseconds_of([&] {
            kernels::cuda::check(cudaMemcpyAsync(out.data(), x.data(), bytes, cudaMemcpyDeviceToDevice,
                                                 static_cast<cudaStream_t>(device_.stream())),
                                 "cudaMemcpyAsync");
        });
        copy_rate_ = 2.0 * static_cast<double>(bytes) / time / 1e3;
        report("cudaMemcpyAsync", "bf16", stream_shape(), time, copy_rate_, "GB/s", "");
        time_format(DType::Int8, DType::Fp32, 128, x.data(), out.data());
        time_format(DType::Fp8E4M3, DType::Fp8E8M0, 32, x.data(), out.data());
    }

    void time_format(DType format, DType scale_type, int64_t group, const std::byte* x, std::byte* out) {
        constexpr int kMostParts = 8;
        const kernels::GroupLayout layout{work_.hidden, group, info(format).bits};
        const kernels::Groups groups{layout, format, scale_type, 0, work_.rows * layout.per_row()};
        const DeviceBuffer codes(device_, kMostParts * groups.code_bytes());
        const DeviceBuffer scales(device_, kMostParts * groups.scale_bytes());
        const auto quantize = [&](int part) {
            return kernels::QuantizeArgs{groups, DType::Bf16, x, codes.data() + part * groups.code_bytes(),
                                         scales.data() + part * groups.scale_bytes()};
        };
        const auto time_call = [&](const kernels::Call& call, int parts, const std::string& variant) {
            std::string_view kernel;
            const double time = microseconds_of([&] { kernel = kernels::launch(device_, call); });
            const int64_t bytes = 2 * groups.elements() + parts * (groups.code_bytes() + groups.scale_bytes());
            const double rate = static_cast<double>(bytes) / time / 1e3;
            report(kernel, variant, stream_shape(), time, rate, "GB/s",
                   fmt::format("  {:.2f} of the copy (aim {})", rate / copy_rate_, kShareOfCopyWanted));
        };
        const std::string name = fmt::format("{}/{}", name_of(format), group);
        time_call(quantize(0), 1, name);
        for (int part = 1; part < kMostParts; ++part) kernels::launch(device_, quantize(part));
        for (const int parts : {2, kMostParts}) {
            const kernels::SumArgs sum{.groups = groups,
                                       .parts = parts,
                                       .codes = codes.data(),
                                       .scales = scales.data(),
                                       .dtype = DType::Bf16,
                                       .out = out};
            time_call(sum, parts, fmt::format("{} of {} ranks", name, parts));
        }
    }

    void time_gemms() {
        const TestedGpu gpu(device_, 60, [] {});
        MemoryTest memory(gpu);
        GemmWorkArea area;
        for (int index = 0; index < static_cast<int>(Unit::Memory); ++index) {
            const auto unit = static_cast<Unit>(index);
            if (device_.capability() < info(unit).least_capability) continue;
            GemmTest test(gpu, unit, area);
            test.choose_size(memory, emulated_ ? 0 : *device_.free_memory() / 4);
            const Remarks remarks = test.remarks([](Unit, int64_t) { return ""; });
            if (!remarks.findings.empty()) could_not_run("{}", remarks.findings[0].text);
            for (const std::string& why : remarks.not_tested) fmt::print("skipped {}\n", why);
            if (!remarks.not_tested.empty()) continue;
            const double operations = 2 * std::pow(test.side(), 3);
            const std::string shape = fmt::format("{0}x{0}x{0}", test.side());
            const std::string name(info(unit).name);
            const double plain = microseconds_of([&] { test.queue(1, false); });
            const double checked = microseconds_of([&] { test.queue(1); });
            report("cublasLtMatmul", name, shape, plain, operations / plain / 1e6, "TFLOP/s", "");
            report("burn", name, shape, checked, operations / checked / 1e6, "TFLOP/s",
                   fmt::format("  {:.2f} of unchecked (aim {})", plain / checked, kShareOfUncheckedWanted));
        }
    }

    std::string stream_shape() const { return fmt::format("{}x{}", work_.rows, work_.hidden); }

    void report(std::string_view kernel, const std::string& variant, const std::string& shape, double microseconds,
                double rate, const char* unit, const std::string& remark) {
        fmt::print("{:<16} {:<23} {:<15} {:>10.1f} us {:>9.4g} {}{}\n", kernel, variant, shape, microseconds, rate,
                   unit, remark);
        csv_ += fmt::format("{},{},{},{},{},{},{}\n", kernel, variant, shape, microseconds, rate, unit, device_.name());
    }

    Device& device_;
    bool emulated_;
    const Workload& work_;
    double copy_rate_ = 0;
    std::string csv_ = "kernel,variant,shape,time_us,rate,unit,device\n";
};

void bench_gpu(const std::vector<std::string>& words) {
    if (!words.empty() && (words.size() != 2 || words[0] != "--out")) bad_input("usage: bench-gpu [--out FOLDER]");
    const DeviceProbe probe = cuda_backend().probe();
    if (probe.devices == 0) could_not_run("there is no GPU, so nothing was timed: {}", probe.failure);
    const std::string csv = GpuBench(*cuda_backend().open(0)).run();
    if (words.empty()) return;
    std::filesystem::create_directories(words[1]);
    const std::string path = words[1] + "/results.csv";
    if (!(std::ofstream(path) << csv << std::flush)) could_not_run("cannot write {}", path);
}

}  // namespace
}  // namespace rankcheck

int main(int argc, char** argv) {
    try {
        rankcheck::bench_gpu({argv + 1, argv + argc});
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "bench-gpu: %s\n", error.what());
        const auto* known = dynamic_cast<const rankcheck::Error*>(&error);
        return static_cast<int>(known != nullptr ? known->code() : rankcheck::ExitCode::CouldNotRun);
    }
}
