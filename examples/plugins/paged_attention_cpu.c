// Paged attention in fp32 on the CPU, in either layout, with sinks and with MLA's shared keys and values.
//
//   cc -O2 -shared -fPIC -I PREFIX/include paged_attention_cpu.c -o paged_attention_cpu.so -lm
//   rankcheck run --op paged_attention --set dtype=fp32 --set batch_invariant=true --plugin paged_attention_cpu.so
#include <math.h>
#include <rankcheck/plugin.h>

static int create(const rankcheck_problem* problem, void** descriptor) {
    const rankcheck_value* keys = problem->keys;
    if (strcmp(problem->op, "paged_attention") != 0 || problem->dtype != RANKCHECK_FP32 ||
        rankcheck_real(keys, "softcap", 0) != 0 || rankcheck_find(keys, "window")) {
        return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "only paged_attention in fp32, with no cap or window");
    }
    *descriptor = (void*)problem;
    return RANKCHECK_OK;
}

// One request's keys or values in one KV head.
typedef struct Cache {
    const float* head;
    const int32_t* pages;
    int64_t page_size;
    int64_t page_stride;
    int64_t slot_stride;
} Cache;

static Cache cache_of(const rankcheck_problem* problem, const void* const* inputs, int32_t index, int64_t request,
                      int64_t kv_head) {
    const int32_t table = rankcheck_input_index(problem, "block_table");
    const int heads_first = strcmp(rankcheck_text(problem->keys, "kv_layout", ""), "HND") == 0;
    const int64_t* strides = problem->inputs[index].strides;
    const Cache cache = {(const float*)inputs[index] + kv_head * strides[heads_first ? 1 : 2],
                         (const int32_t*)inputs[table] + request * problem->inputs[table].strides[0],
                         rankcheck_integer(problem->keys, "page_size", 1), strides[0], strides[heads_first ? 2 : 1]};
    return cache;
}

static const float* slot_of(const Cache* cache, int64_t key) {
    return cache->head + cache->pages[key / cache->page_size] * cache->page_stride +
           key % cache->page_size * cache->slot_stride;
}

// One query of one head, against the first `keys` keys of its request.
static void attend(const rankcheck_problem* problem, const void* const* inputs, int64_t request, int64_t row,
                   int64_t keys, float* out) {
    const int64_t* shape = problem->inputs[0].shape;  // tokens, heads, head_dim
    const int64_t v_dim = problem->outputs[0].shape[2];
    const int64_t head = row % shape[1];
    const int64_t kv_head = head / (shape[1] / rankcheck_integer(problem->keys, "kv_heads", 1));
    const int32_t values = rankcheck_input_index(problem, "v_cache");
    const int32_t sinks = rankcheck_input_index(problem, "sinks");
    const Cache k = cache_of(problem, inputs, 1, request, kv_head);
    const Cache v = values < 0 ? k : cache_of(problem, inputs, values, request, kv_head);
    const float* q = (const float*)inputs[0] + row * shape[2];
    const double scale = rankcheck_real(problem->keys, "scale", 1);
    double top = sinks < 0 ? -INFINITY : ((const float*)inputs[sinks])[head];
    double sum = sinks < 0 ? 0 : 1;
    for (int64_t d = 0; d < v_dim; ++d) out[d] = 0;
    for (int64_t key = 0; key < keys; ++key) {
        double score = 0;
        for (int64_t d = 0; d < shape[2]; ++d) score += scale * q[d] * slot_of(&k, key)[d];
        const double keep = exp(top - fmax(top, score));
        top = fmax(top, score);
        const double weight = exp(score - top);
        sum = sum * keep + weight;
        for (int64_t d = 0; d < v_dim; ++d) out[d] = (float)(out[d] * keep + weight * slot_of(&v, key)[d]);
    }
    for (int64_t d = 0; sum > 0 && d < v_dim; ++d) out[d] = (float)(out[d] / sum);
}

static int run(void* descriptor, void* workspace, void* const* outputs, const void* const* inputs, void* stream) {
    (void)workspace;
    (void)stream;
    const rankcheck_problem* problem = descriptor;
    const rankcheck_value* q_lens = rankcheck_find(problem->keys, "q_lens");
    const rankcheck_value* kv_lens = rankcheck_find(problem->keys, "kv_lens");
    if (q_lens == NULL || kv_lens == NULL) return RANKCHECK_ERROR;
    const int64_t* shape = problem->outputs[0].shape;
    int64_t row = 0;
    for (int32_t request = 0; request < q_lens->count; ++request) {
        for (int64_t later = q_lens->items[request].integer - 1; later >= 0; --later) {
            const int64_t hidden = rankcheck_integer(problem->keys, "causal", 0) ? later : 0;
            for (int64_t head = 0; head < shape[1]; ++head, ++row) {
                attend(problem, inputs, request, row, kv_lens->items[request].integer - hidden,
                       (float*)outputs[0] + row * shape[2]);
            }
        }
    }
    return RANKCHECK_OK;
}

const char* const rankcheck_keys[] = {"sinks", "v_head_dim", "v_in_k", NULL};

const rankcheck_plugin rankcheck_entry = {
    .version = RANKCHECK_PLUGIN_VERSION,
    .backends = RANKCHECK_CPU,
    .name = "paged-attention-cpu",
    .create = create,
    .run = run,
};
