#!/bin/bash
# mpirun for one machine: as any user, with more ranks than cores, and without a network. Takes mpirun's arguments.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo
# Shared memory without ptrace, which containers often forbid.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
# Reading the PCI bus is half of a short job's time on a virtual machine.
export HWLOC_COMPONENTS=-pci,-linuxio
# A failing job ends at once, without mpirun's own account of it.
export OMPI_MCA_odls_base_sigkill_timeout=0 OMPI_MCA_orte_execute_quiet=1
exec "${MPIRUN:-mpirun}" "$@"
