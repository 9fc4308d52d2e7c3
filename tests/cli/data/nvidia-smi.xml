<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">
<nvidia_smi_log>
	<driver_version>580.105.08</driver_version>
	<cuda_version>13.0</cuda_version>
	<attached_gpus>2</attached_gpus>
	<gpu id="00000000:3B:00.0">
		<product_name>NVIDIA H100 80GB HBM3</product_name>
		<product_brand>NVIDIA</product_brand>
		<persistence_mode>Enabled</persistence_mode>
		<mig_mode><current_mig>Disabled</current_mig></mig_mode>
		<accounting_mode>Disabled</accounting_mode>
		<uuid>GPU-0a1b2c3d-0000-4000-8000-000000000000</uuid>
		<minor_number>0</minor_number>
		<gpu_virtualization_mode><virtualization_mode>None</virtualization_mode></gpu_virtualization_mode>
		<gpu_recovery_action>None</gpu_recovery_action>
		<pci><pci_gpu_link_info>
			<pcie_gen><max_link_gen>5</max_link_gen><current_link_gen>5</current_link_gen></pcie_gen>
			<link_widths><max_link_width>16x</max_link_width><current_link_width>16x</current_link_width></link_widths>
		</pci_gpu_link_info></pci>
		<clocks_event_reasons>
			<clocks_event_reason_gpu_idle>Active</clocks_event_reason_gpu_idle>
			<clocks_event_reason_hw_power_brake_slowdown>Not Active</clocks_event_reason_hw_power_brake_slowdown>
		</clocks_event_reasons>
		<fb_memory_usage><total>81559 MiB</total><reserved>480 MiB</reserved><used>900 MiB</used></fb_memory_usage>
		<compute_mode>Default</compute_mode>
		<utilization><gpu_util>3 %</gpu_util></utilization>
		<ecc_errors>
			<volatile><dram_correctable>2</dram_correctable><dram_uncorrectable>0</dram_uncorrectable></volatile>
			<aggregate><dram_uncorrectable>7</dram_uncorrectable><sram_threshold_exceeded>No</sram_threshold_exceeded></aggregate>
		</ecc_errors>
		<remapped_rows><remapped_row_pending>No</remapped_row_pending><remapped_row_failure>No</remapped_row_failure></remapped_rows>
		<temperature><gpu_temp>31 C</gpu_temp></temperature>
		<gpu_power_readings><average_power_draw>71.25 W</average_power_draw><current_power_limit>700.00 W</current_power_limit></gpu_power_readings>
		<fabric><state>Completed</state><status>Success</status><health><summary>Healthy</summary></health></fabric>
		<processes><process_info>
			<pid>4100</pid><type>C</type><process_name>python train.py --token=hunter2</process_name><used_memory>880 MiB</used_memory>
		</process_info></processes>
	</gpu>
	<gpu id="00000000:5D:00.0">
		<product_name>NVIDIA H100 80GB HBM3</product_name>
		<product_brand>NVIDIA</product_brand>
		<persistence_mode>Enabled</persistence_mode>
		<mig_mode><current_mig>Disabled</current_mig></mig_mode>
		<accounting_mode>Disabled</accounting_mode>
		<uuid>GPU-0a1b2c3d-0000-4000-8000-000000000001</uuid>
		<minor_number>1</minor_number>
		<gpu_virtualization_mode><virtualization_mode>None</virtualization_mode></gpu_virtualization_mode>
		<gpu_recovery_action>None</gpu_recovery_action>
		<pci><pci_gpu_link_info>
			<pcie_gen><max_link_gen>5</max_link_gen><current_link_gen>5</current_link_gen></pcie_gen>
			<link_widths><max_link_width>16x</max_link_width><current_link_width>16x</current_link_width></link_widths>
		</pci_gpu_link_info></pci>
		<clocks_event_reasons>
			<clocks_event_reason_gpu_idle>Active</clocks_event_reason_gpu_idle>
			<clocks_event_reason_hw_power_brake_slowdown>Not Active</clocks_event_reason_hw_power_brake_slowdown>
		</clocks_event_reasons>
		<fb_memory_usage><total>81559 MiB</total><reserved>480 MiB</reserved><used>900 MiB</used></fb_memory_usage>
		<compute_mode>Default</compute_mode>
		<utilization><gpu_util>3 %</gpu_util></utilization>
		<ecc_errors>
			<volatile><dram_correctable>2</dram_correctable><dram_uncorrectable>0</dram_uncorrectable></volatile>
			<aggregate><dram_uncorrectable>7</dram_uncorrectable><sram_threshold_exceeded>No</sram_threshold_exceeded></aggregate>
		</ecc_errors>
		<remapped_rows><remapped_row_pending>No</remapped_row_pending><remapped_row_failure>No</remapped_row_failure></remapped_rows>
		<temperature><gpu_temp>31 C</gpu_temp></temperature>
		<gpu_power_readings><average_power_draw>71.25 W</average_power_draw><current_power_limit>700.00 W</current_power_limit></gpu_power_readings>
		<fabric><state>Completed</state><status>Success</status><health><summary>Healthy</summary></health></fabric>
		<processes><process_info>
			<pid>4101</pid><type>C</type><process_name>python train.py --token=hunter2</process_name><used_memory>880 MiB</used_memory>
		</process_info></processes>
	</gpu>
</nvidia_smi_log>
