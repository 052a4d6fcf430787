//! The demo's hosts, and what `nvidia-smi -q -x` would say on them.

pub struct Host {
    pub name: &'static str,
    pub cards: u32,
    model: &'static str,
    memory_mib: u32,
}

pub const HOSTS: [Host; 3] = [
    Host { name: "gpu01", cards: 2, model: "NVIDIA A100-SXM4-80GB", memory_mib: 81_920 },
    Host { name: "gpu02", cards: 4, model: "NVIDIA GeForce RTX 4090", memory_mib: 24_564 },
    Host { name: "gpu03", cards: 2, model: "NVIDIA L40S", memory_mib: 46_068 },
];

impl Host {
    /// The cards in `working` show load, and the rest are idle.
    pub fn capture(&self, working: &[u32]) -> String {
        let cards: String = (0..self.cards).map(|index| self.card(index, working.contains(&index))).collect();
        format!(
            "<?xml version=\"1.0\" ?>
<nvidia_smi_log>
  <driver_version>570.86.15</driver_version>
  <cuda_version>12.8</cuda_version>
  <attached_gpus>{}</attached_gpus>
{cards}</nvidia_smi_log>
",
            self.cards
        )
    }

    fn card(&self, index: u32, working: bool) -> String {
        let Self { name, model, memory_mib, .. } = self;
        let (used, utilization, degrees, watts) = match working {
            true => (memory_mib / 8 * (7 - index), 98 - 3 * index, 74 - 2 * index, 290 - 11 * index),
            false => (0, 0, 31 + index, 24),
        };
        let (bus, host_number) = (index + 1, name.trim_start_matches("gpu"));
        format!(
            "  <gpu id=\"00000000:{bus:02X}:00.0\">
    <product_name>{model}</product_name>
    <uuid>GPU-de300000-0000-0000-00{host_number}-{index:012}</uuid>
    <minor_number>{index}</minor_number>
    <fb_memory_usage><total>{memory_mib} MiB</total><used>{used} MiB</used></fb_memory_usage>
    <utilization><gpu_util>{utilization} %</gpu_util></utilization>
    <temperature><gpu_temp>{degrees} C</gpu_temp></temperature>
    <gpu_power_readings>
      <power_draw>{watts} W</power_draw><current_power_limit>350 W</current_power_limit>
    </gpu_power_readings>
    <processes></processes>
  </gpu>
"
        )
    }
}
