// Helpers for the files that call NCCL. They use nothing newer than NCCL 2.18, so that a node's own library will do.
#pragma once

#include <nccl.h>

#include "core/error.h"
#include "ops/transport.h"

namespace rankcheck {

inline void check_nccl(ncclResult_t status, const char* what) {
    if (status == ncclSuccess) return;
    const char* detail = ncclGetLastError(nullptr);
    could_not_run("{} failed: {}{}{}", what, ncclGetErrorString(status), *detail != '\0' ? ": " : "", detail);
}

inline void check_nccl_async(ncclComm_t comm) {
    ncclResult_t status = ncclSuccess;
    check_nccl(ncclCommGetAsyncError(comm, &status), "ncclCommGetAsyncError");
    check_nccl(status, "an NCCL operation");
}

inline ncclDataType_t nccl_type(DType dtype) {
    switch (dtype) {
        case DType::Int8: return ncclInt8;
        case DType::Uint8: return ncclUint8;
        case DType::Int32: return ncclInt32;
        case DType::Uint32: return ncclUint32;
        case DType::Int64: return ncclInt64;
        case DType::Uint64: return ncclUint64;
        case DType::Fp16: return ncclFloat16;
        case DType::Bf16: return ncclBfloat16;
        case DType::Fp32: return ncclFloat32;
        case DType::Fp64: return ncclFloat64;
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 24, 3)
        case DType::Fp8E4M3: return ncclFloat8e4m3;
        case DType::Fp8E5M2: return ncclFloat8e5m2;
#endif
        default: could_not_run("the NCCL that this was built with cannot reduce {}", name_of(dtype));
    }
}

inline ncclResult_t nccl_exchange(const Messages& messages, ncclComm_t comm, cudaStream_t stream) {
    ncclResult_t status = ncclGroupStart();
    for (const Send& send : messages.sends) {
        if (status == ncclSuccess && send.bytes > 0) {
            status = ncclSend(send.data, send.bytes, ncclUint8, send.peer, comm, stream);
        }
    }
    for (const Receive& receive : messages.receives) {
        if (status == ncclSuccess && receive.bytes > 0) {
            status = ncclRecv(receive.data, receive.bytes, ncclUint8, receive.peer, comm, stream);
        }
    }
    const ncclResult_t started = ncclGroupEnd();
    return status != ncclSuccess ? status : started;
}

}  // namespace rankcheck
