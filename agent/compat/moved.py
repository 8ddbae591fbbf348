"""Where the public names of commit 280a405 are now: by old module, then by new one. `Old=New` is a rename."""

MOVED = {
    "agent.core.addresses": {
        "agent.core.model.addresses": "MAX_REPORT_LENGTH Addresses usable_address read_report"
    },
    "agent.core.admission": {
        "agent.core.evaluation.pool_admission": "MAX_COMBINATIONS Admission settled admit deadlock"
    },
    "agent.core.catalog": {"agent.core.kinds.catalog": "P Catalog catalog_of"},
    "agent.core.condition": {
        "agent.core.membership.condition": "MAX_MESSAGE State condition_for own_condition recorded_state"
    },
    "agent.core.cpu_levels": {"agent.core.model.cpu_levels": "level_of flags_between"},
    "agent.core.daemons": {
        "agent.core.model.daemons": "DEFAULT_NAMESPACE Offer Daemon",
        "agent.core.kinds.daemon_set": "compile_daemon unreadable_daemon",
        "agent.core.kinds.runtime_class": "runtime_overhead",
        "agent.compat.core_calls": "with_runtime_classes",
    },
    "agent.core.decision": {
        "agent.core.membership.decision": (
            "FACTS_STEP CONDITION_STEP STARTUP_TAINT_STEP RESTORE_STEP Situation Target Event Write "
            "Decision decide"
        )
    },
    "agent.core.demands": {
        "agent.core.model.host_ports": "HostPort host_ports",
        "agent.core.model.pod_resources": "request_millis",
    },
    "agent.core.desired": {
        "agent.core.membership.patch": "HostReport with_host_labels merge_patch taints_patch"
    },
    "agent.core.fit": {
        "agent.core.results.verdicts": "Overhead",
        "agent.core.checks.resources": "total_requests overhead_of",
        "agent.core.evaluation.stages": "fit_together fit_alone all_fit",
    },
    "agent.core.forecast": {
        "agent.core.evaluation.forecast": "MAX_STEPS Domains Way Landing DaemonForecast Forecast forecast"
    },
    "agent.core.foreign": {"agent.core.evaluation.node_pools": "judge_node_pools"},
    "agent.core.gate": {
        "agent.core.membership.gate": "waiting_for",
        "agent.core.evaluation.diagnosis": "diagnose",
    },
    "agent.core.karpenter": {
        "agent.core.kinds.karpenter_node_pool": (
            "KarpenterPool current_key read_karpenter_pool constraints_of as_karpenter_member meets"
        )
    },
    "agent.core.membership": {
        "agent.core.membership.choice": (
            "Refusals LEAVE_STEP Request request_in Choice step_for choose_pool enter stay"
        )
    },
    "agent.core.names": {
        "agent.core.model.names": (
            "MAX_LABEL_VALUE is_label_value is_object_name is_pool_name is_label_key is_reserved "
            "require_name require_label require_assignable_label to_label_value"
        )
    },
    "agent.core.nodes": {
        "agent.core.model.nodes": "NodeView view_of",
        "agent.core.kinds.node": "require_valid_node",
    },
    "agent.core.objects": {
        "agent.core.model.objects": (
            "Wire OwnerReference controller_uid Metadata Taint Condition find_condition is_ready "
            "NodeAddress NodeInfo NodeSpec NodeStatus Node Expression NodeSelectorTerm LabelSelector "
            "NodeSelector PreferredTerm NodeAffinity Affinity Toleration ResourceRequirements "
            "ContainerPort Container PodOS PodSpec PodTemplate DaemonSetSpec DaemonSet StateDetail "
            "ContainerState ContainerStatus PodIP PodStatus PodBinding Pod Json"
        ),
        "agent.core.kinds.runtime_class": "RuntimeOverhead RuntimeScheduling RuntimeClass",
    },
    "agent.core.openyurt": {
        "agent.core.kinds.openyurt_node_pool": "YurtPool read_yurt_pool may_join as_yurt_member"
    },
    "agent.core.ownership": {
        "agent.core.membership.ownership": "FORMAT_VERSION Owned read_owned is_recorded",
        "agent.core.evaluation.pool_labels": "Membership without_pool with_pool membership_in held_back",
    },
    "agent.core.platforms": {
        "agent.core.model.platforms": (
            "ARM_VARIANTS Platform normalize parse_platforms format_platforms parse_platform accepted_by "
            "runs_natively"
        )
    },
    "agent.core.pool_names": {
        "agent.core.model.pool_names": "MEMBER_LABELS MANAGED_LABELS PoolRef resolve_pool"
    },
    "agent.core.pools": {
        "agent.core.kinds.pool": (
            "API_VERSION DaemonSetReference PoolSpec PoolDocument RequiredDaemon Pool by_preference "
            "read_pool unreadable_pool"
        )
    },
    "agent.core.quantity": {
        "agent.core.model.quantity": (
            "Quantity Resources parse_millis parse_resource_list to_scheduler_units is_extended format_amount"
        )
    },
    "agent.core.reasons": {
        "agent.core.results.reasons": (
            "Answer all_of any_of Code Reason Finding FINE no unknown warning combine name_some count"
        )
    },
    "agent.core.runnable": {"agent.core.evaluation.stages": "can_run"},
    "agent.core.selectors": {
        "agent.core.model.selectors": (
            "Labels SET_OPERATORS COMPARISONS parse_int64 Requirement Selector show_value selects "
            "format_selector from_labels flaw_in Term compile_terms explain_terms compile_label_selector "
            "MAX_SELECTOR_LENGTH parse_selector"
        )
    },
    "agent.core.shape": {"agent.core.model.shape": "W read describe_value"},
    "agent.core.taints": {
        "agent.core.model.taints": (
            "NO_SCHEDULE NO_EXECUTE PREFER_NO_SCHEDULE daemon_tolerations tolerated toleration_for "
            "is_startup require_valid_taints"
        )
    },
    "agent.core.targeting": {
        "agent.core.checks.targeting": "Placement place untolerated_taints explain_placement"
    },
    "agent.core.verdicts": {
        "agent.core.results.verdicts": "Report Requests DaemonVerdict PoolVerdict NodeVerdict",
        "agent.core.evaluation.verdicts": "judge_node targeted_at judge_daemons requests_of judge_daemon",
        "agent.compat.core_calls": "judge_pool changes",
    },
    "agent.fleet.diff": {
        "agent.fleet.diff.comparison": "Effect Change Diff diff",
        "agent.fleet.diff.reading": "diff_with_cluster",
    },
    "agent.fleet.explanation": {"agent.fleet.check.explanation": "explain"},
    "agent.fleet.folding": {
        "agent.compat.core_calls": "Judged",
        "agent.fleet.grouping": "J=R fold judge_group",
    },
    "agent.fleet.model": {"agent.compat.core_calls": "catalog_of_files"},
    "agent.fleet.move": {
        "agent.fleet.move.plan": "Move plan_move",
        "agent.fleet.move.request": "request_move wait_for_agent",
    },
    "agent.fleet.prune": {
        "agent.fleet.prune.plan": "Removal plan_removal",
        "agent.fleet.prune.removal": "PruneReport prune",
    },
    "agent.fleet.reading": {
        "agent.kube.concurrency": "together",
        "agent.compat.cluster_calls": "T Partial ClusterState read_cluster",
    },
    "agent.fleet.survey": {
        "agent.compat.core_calls": "RUNS",
        "agent.fleet.check.summary": "Group DaemonCount PoolCount Problem Summary Survey survey Judged",
    },
    "agent.host.accelerators": {
        "agent.host.probes.accelerators": "Accelerator Accelerators read_accelerators"
    },
    "agent.host.address_traits": {"agent.host.network.address_traits": "Roles looks_floating defect_of"},
    "agent.host.addresses": {
        "agent.host.network.address_choice": "MAX_REJECTED Rejected AddressFacts choose_addresses"
    },
    "agent.host.board": {"agent.host.probes.board": "Firmware read_firmware"},
    "agent.host.cpuinfo": {
        "agent.host.probes.cpuinfo": "MAX_CPUINFO Core CpuInfo read_cpuinfo parse_cpuinfo"
    },
    "agent.host.environment": {"agent.host.assignments": "read_assignments parse_assignments"},
    "agent.host.facts": {"agent.host.probes.cpu": "CoreGroup Cpu"},
    "agent.host.memory": {
        "agent.host.probes.memory": "read_memory_bytes",
        "agent.host.probes.page_size": "read_page_size",
        "agent.host.probes.address_bits": "read_address_bits",
    },
    "agent.host.microarchitecture": {"agent.host.probes.cpu": "name_cores"},
    "agent.host.netlink": {
        "agent.host.network.netlink": (
            "HOST_PREFIX SECONDARY_OR_TEMPORARY DAD_FAILED DEPRECATED TENTATIVE PERMANENT Link Address "
            "Route Network read_network split_messages parse_link parse_address parse_routes subscribe "
            "drain"
        )
    },
    "agent.host.platform": {
        "agent.host.probes.platform": "Architectures read_architectures platform_of",
        "agent.host.kernel_machine": "arch_of_machine",
        "agent.host.probes.binfmt": "read_binfmt_platforms",
    },
    "agent.host.provider": {"agent.host.probes.provider": "read_provider"},
    "agent.host.system": {
        "agent.host.probes.operating_system": "OperatingSystem read_os",
        "agent.host.probes.cgroups": "Cgroups read_cgroups",
        "agent.host.probes.kernel": "read_kernel",
        "agent.host.probes.boot_id": "read_boot_id",
        "agent.host.node": "read_hostname",
        "agent.host.probes.disk": "read_disk_bytes",
        "agent.host.probes.virtualization": "read_virtualization",
    },
    "agent.inputs.manifests": {
        "agent.compat.core_calls": "NODE DAEMON_SET POOL RUNTIME_CLASS YURT_POOL KARPENTER_POOL"
    },
    "agent.kube.mirror": {
        "agent.kube.informer": (
            "T WATCH_SECONDS WATCH_GRACE RECONNECT_SECONDS ABSENT_SECONDS HEALTHY_SECONDS Mirror=Informer "
            "running"
        )
    },
    "agent.kube.node_pools": {
        "agent.compat.cluster_calls": "T node_pools list_node_pools read_yurt_pools read_karpenter_pools"
    },
    "agent.kube.resources": {"agent.compat.cluster_calls": "RUNTIME_CLASSES resolve_runtime_classes"},
    "agent.web.server": {"agent.web.tls": "HANDSHAKE_SECONDS MAX_HANDSHAKES serve"},
}
