// Keys and verdicts as Python's own types.
#include "python/binding/binding.h"

namespace rankcheck::python {
namespace {

// The figures have the names of their columns in results.csv.
nb::dict record_of_row(const Assessment& row) {
    const Verdict& verdict = row.verdict;
    nb::dict record;
    record["rank"] = row.rank;
    record["output"] = row.output;
    record["dtype"] = row.dtype;
    record["status"] = status_names()[static_cast<size_t>(verdict.status)];
    record["limit"] = verdict.ratios.largest();
    record["coverage"] = verdict.ratios.coverage;
    record["mae"] = verdict.metrics.mae;
    record["max_ae"] = verdict.metrics.max_ae;
    record["mse"] = verdict.metrics.mse;
    record["rmse"] = verdict.metrics.rmse;
    record["cos_sim"] = verdict.metrics.cos_sim;
    record["rel_l2"] = verdict.metrics.rel_l2;
    record["table_pass"] = verdict.table_pass;
    record["bound_ratio"] = verdict.ratios.bound;
    record["peak_ratio"] = verdict.ratios.peak;
    record["spread_ratio"] = verdict.ratios.spread;
    record["bias_ratio"] = verdict.ratios.bias;
    record["local_ratio"] = verdict.ratios.local;
    record["reasons"] = verdict.reasons;
    record["looks_like"] = row.diagnosis.text;
    record["hint"] = row.hint;
    record["remarks"] = row.remarks;
    record["figures"] = figures_and_verdict(row);
    record["explanation"] = explanation(row, fmt::format("rank {}, {}", row.rank, row.output));
    record["named_rank"] = row.diagnosis.rank;
    const ErrorMap& map = row.map;
    record["error_map"] = nb::make_tuple(map.cells, map.row_axes, map.rows, map.column_axes, map.columns);
    return record;
}

}  // namespace

Value value_of(nb::handle plain, const std::string& origin) {
    Value value;
    if (nb::isinstance<nb::bool_>(plain)) {
        value = Value::of_flag(nb::cast<bool>(plain));
    } else if (nb::isinstance<nb::int_>(plain)) {
        value = Value::of_integer(nb::cast<int64_t>(plain));
    } else if (nb::isinstance<nb::float_>(plain)) {
        value = Value::of_real(nb::cast<double>(plain));
    } else if (nb::isinstance<nb::str>(plain)) {
        value = Value::of_text(nb::cast<std::string>(plain));
    } else if (nb::isinstance<nb::list>(plain)) {
        value.kind = Value::Kind::List;
        for (const nb::handle item : plain) value.items.push_back(value_of(item, origin));
    } else {
        for (const auto [key, item] : nb::cast<nb::dict>(plain)) {
            value.items.emplace_back(value_of(item, origin)).key = nb::cast<std::string>(key);
        }
    }
    value.origin = origin;
    return value;
}

nb::object object_of(const Value& value) {
    switch (value.kind) {
        case Value::Kind::Flag: return nb::bool_(value.integer != 0);
        case Value::Kind::Integer: return nb::int_(value.integer);
        case Value::Kind::Real: return nb::float_(value.real);
        case Value::Kind::Text: return nb::cast(value.text);
        case Value::Kind::List: {
            nb::list list;
            for (const Value& item : value.items) list.append(object_of(item));
            return list;
        }
        default: {
            const nb::dict table;
            for (const Value& item : value.items) table[item.key.c_str()] = object_of(item);
            return table;
        }
    }
}

nb::list records_of(const std::vector<Suspect>& suspects) {
    nb::list records;
    for (const Suspect& each : suspects) records.append(nb::make_tuple(each.rank, each.stage, each.detail));
    return records;
}

nb::dict record_of(const CaseVerdict& verdict) {
    nb::list rows;
    for (const Assessment& row : verdict.rows) rows.append(record_of_row(row));
    nb::dict record;
    record["rows"] = rows;
    record["suspects"] = records_of(verdict.suspects);
    return record;
}

}  // namespace rankcheck::python
