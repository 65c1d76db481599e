// Times the attention, quantize, sum and paged kernels on one GPU beside a copy, and burn's GEMMs beside unchecked
// ones. docs/gpu-timings.md has the method.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>
#include <thread>

#include "core/convert.h"
#include "core/error.h"
#include "core/random.h"
#include "kernels/attention.h"
#include "kernels/copy.h"
#include "kernels/cuda/check.h"
#include "kernels/launch.h"
#include "kernels/quantize.h"
#include "ops/packing.h"
#include "ops/paged_cache.h"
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

struct DecodeShape {
    const char* name;
    int requests;
    int tokens;  // in the cache, of each
    int heads;
    int kv_heads;
    int page_size;
    DType format = DType::Bf16;
    int head_dim = kHeadDim;
    int v_head_dim = kHeadDim;  // if it is less, the values lie in the keys
};

struct Workload {
    std::vector<AttentionShape> attention;
    std::vector<DecodeShape> decode;
    int64_t rows;
    int64_t hidden;
    int rounds;
    int calls;  // in a round
};

// Even the codes alone are larger than a GPU's cache.
const Workload kOnGpu = {{{4, 16, 4096}, {1, 16, 16384}},
                         {{"bf16", 16, 32768, 32, 8, 16},
                          {"bf16", 256, 2048, 32, 8, 16},
                          {"fp8_e4m3", 16, 32768, 32, 8, 16, DType::Fp8E4M3},
                          {"bf16 MLA", 64, 16384, 16, 1, 64, DType::Bf16, 576, 512}},
                         32768,
                         8192,
                         7,
                         10};
const Workload kOnEmulator = {{{1, 1, 64}}, {{"bf16", 2, 32, 2, 1, 16}}, 2, 256, 1, 1};

class DeviceBuffer {
  public:
    DeviceBuffer(Device& device, int64_t bytes) : device_(device), data_(device.allocate(bytes)) {}
    ~DeviceBuffer() { device_.release(data_); }
    DeviceBuffer(const DeviceBuffer&) = delete;
    DeviceBuffer& operator=(const DeviceBuffer&) = delete;

    std::byte* data() const { return data_; }

    // A GPU draws less power on zeros, and so runs faster.
    // A large buffer repeats its first values.
    void fill_with_normals(int64_t count, std::string_view stream, DType type = DType::Bf16) const {
        std::vector<double> values(std::min<int64_t>(count, 1 << 24));
        Random(0, 0, stream).normal(0, values);
        Bytes bytes(values.size() * size_of(type));
        store_array(type, values, bytes.data());
        for (int64_t first = 0; first < count * size_of(type); first += std::ssize(bytes)) {
            device_.upload(data_ + first,
                           std::span(bytes).first(std::min(std::ssize(bytes), count * size_of(type) - first)));
        }
    }

    void fill_with_integers(const std::vector<int64_t>& values) const {
        device_.upload(data_, offsets_buffer(values).constant);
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
        for (const DecodeShape& shape : work_.decode) time_decode(shape);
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
        q.fill_with_normals(count, "q");
        k.fill_with_normals(count, "k");
        v.fill_with_normals(count, "v");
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
        x.fill_with_normals(bytes / 2, "x");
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
            time_stream(call, variant, stream_shape(),
                        2 * groups.elements() + parts * (groups.code_bytes() + groups.scale_bytes()));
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

    // One query for each request, over shuffled pages. Only the cache's bytes count.
    void time_decode(const DecodeShape& shape) {
        const Requests requests(std::vector<int64_t>(shape.requests, 1),
                                std::vector<int64_t>(shape.requests, shape.tokens));
        const PageGeometry geometry{requests.all_keys() / shape.page_size, shape.page_size, shape.kv_heads};
        std::vector<int64_t> pages(geometry.pages);
        std::iota(pages.begin(), pages.end(), 0);
        std::ranges::sort(pages, {}, [random = Random(0, 0, "pages")](int64_t page) { return random.bits(page); });
        const bool v_in_k = shape.v_head_dim < shape.head_dim;
        const int64_t cached = elements(geometry.shape(shape.head_dim));
        const int64_t bytes = (v_in_k ? 1 : 2) * cached * size_of(shape.format);
        const int64_t queries = int64_t{shape.requests} * shape.heads * shape.head_dim;
        const std::vector<int64_t> offsets = requests.schedule(shape.heads / shape.kv_heads);
        const DeviceBuffer q(device_, 2 * queries), out(device_, 2 * queries), cache(device_, bytes),
            table(device_, 4 * geometry.pages), schedule(device_, 4 * std::ssize(offsets)),
            partials(device_, 4 * (requests.partials() + 1) * shape.heads * (2 + shape.v_head_dim));
        q.fill_with_normals(queries, "q");
        cache.fill_with_normals(bytes / size_of(shape.format), "cache", shape.format);
        table.fill_with_integers(pages);
        schedule.fill_with_integers(offsets);
        kernels::AttentionArgs args{.dtype = DType::Bf16,
                                    .q = q.data(),
                                    .k = cache.data(),
                                    .v = cache.data() + (v_in_k ? 0 : bytes / 2),
                                    .out = out.data(),
                                    .q_strides = {0, int64_t{shape.heads} * shape.head_dim, shape.head_dim},
                                    .k_strides = geometry.strides(shape.head_dim),
                                    .v_strides = geometry.strides(shape.head_dim),
                                    .out_strides = {0, int64_t{shape.heads} * shape.v_head_dim, shape.v_head_dim},
                                    .heads = shape.heads,
                                    .head_dim = shape.head_dim,
                                    .v_head_dim = shape.v_head_dim,
                                    .heads_per_kv = shape.heads / shape.kv_heads,
                                    .scale = 1 / std::sqrt(static_cast<float>(shape.head_dim)),
                                    .partials = reinterpret_cast<float*>(partials.data()),
                                    .pages = {reinterpret_cast<const int32_t*>(table.data()),
                                              shape.tokens / shape.page_size, shape.page_size, shape.format}};
        requests.attach(schedule.data(), args);
        time_stream(args, shape.name,
                    fmt::format("{}x{}x{}x{}", shape.requests, shape.tokens, shape.kv_heads, shape.head_dim), bytes);
    }

    void time_stream(const kernels::Call& call, const std::string& variant, const std::string& shape, int64_t bytes) {
        std::string_view kernel;
        const double time = microseconds_of([&] { kernel = kernels::launch(device_, call); });
        const double rate = static_cast<double>(bytes) / time / 1e3;
        report(kernel, variant, shape, time, rate, "GB/s",
               fmt::format("  {:.2f} of the copy (aim {})", rate / copy_rate_, kShareOfCopyWanted));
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
