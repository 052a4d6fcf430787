//! What other schedulers' commands print. An input is their outputs, with a NUL between one and the next.

use gpushare_core::foreign::{ForeignHost, Usage};
use gpushare_crdt::limits::GPUS_PER_HOST;
use gpushare_daemon::foreign::{grid_engine, slurm, torque};

use crate::{Target, bytes_of};

const SLURM: &str = "NODELIST|GRES|GRES_USED|STATE|REASON|\n\
    n[1-2]|gpu:a:2(S:0),gpu:b:1,shard:8|gpu:a:2(IDX:0-1),gpu:b:0(IDX:N/A),shard:0|mixed-|none|\nm|gpu:4|gpu:1|drained*|fan|\n\0\
    JOBID|USER|START_TIME|END_TIME|TIME_LIMIT|TRES_PER_NODE|TRES_PER_JOB|TRES_PER_TASK|TRES_PER_SOCKET|NODELIST|\n\
    7|ann|1|99|1:00|gres:gpu:a:1|N/A|N/A|N/A|n[1-2]|\n8_1|bob|2|N/A|UNLIMITED|N/A|gres/gpu=2|N/A|N/A|n[1-2]|\n\0\
    JobId=7 JobName=x\n   UserId=ann(1000)\n   JOB_GRES=gpu:a:2\n     Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a:1(IDX:0)\n";

pub const SCHEDULERS: Target = Target {
    name: "schedulers",
    seeds: || bytes_of(&[SLURM, TORQUE, GRID_ENGINE]),
    check: |input| {
        let text = String::from_utf8_lossy(input);
        let mut outputs = text.split('\0');
        let [first, second, third] = [(); 3].map(|()| outputs.next().unwrap_or_default());
        if let Ok(mut hosts) = slurm::hosts(first) {
            if let Ok(running) = slurm::add_jobs(&mut hosts, second) {
                slurm::Placements::default().settle(&mut hosts, &running, |_| Ok(third.into())).unwrap();
            }
            hosts.iter().for_each(assert_sound);
        }
        torque::hosts(first, &torque::jobs(second).unwrap_or_default())
            .iter()
            .flatten()
            .for_each(assert_sound);
        let asking = grid_engine::jobs_with_gpus(second).ok();
        for host in grid_engine::exec_hosts(first).into_iter().flatten() {
            assert_sound(
                &host.with_cards(third.parse().ok().filter(|&total| total <= GPUS_PER_HOST), asking.as_ref()),
            );
        }
    },
};

fn assert_sound(host: &ForeignHost) {
    let is_taken = |&card: &u32| host.cards.get(card as usize).is_some_and(|card| card.usage == Usage::Taken);
    assert!(
        host.cards.len() <= GPUS_PER_HOST && host.jobs.iter().flat_map(|job| &job.cards).all(is_taken),
        "{host:?}"
    );
}

const TORQUE: &str = "<Data><Node><name>n1</name><state>free</state><note>fan</note><jobs>0/7.head</jobs><gpus>2</gpus>\
    <gpu_status>gpu[0]=gpu_product_name=T4;gpu_state=Exclusive,gpu[1]=gpu_state=Unallocated</gpu_status></Node></Data>\0\
    <Data><Job><Job_Id>7.head</Job_Id><Job_Owner>ann@head</Job_Owner><job_state>R</job_state>\
    <exec_gpus>n1-gpu/0</exec_gpus><start_time>1</start_time><Resource_List><walltime>01:00:00</walltime></Resource_List></Job></Data>";

const GRID_ENGINE: &str = "<qhost><host name='n1'><hostvalue name='load_avg'>0.1</hostvalue>\
    <resourcevalue name='gpu' dominance='hc'>1.0</resourcevalue>\
    <queue name='all.q'><queuevalue qname='all.q' name='state_string'>d</queuevalue></queue>\
    <job name='7'><jobvalue jobid='7' name='job_owner'>ann</jobvalue></job></host></qhost>\0\
    <job_info><queue_info><job_list state='running'><JB_job_number>7</JB_job_number><JB_owner>ann</JB_owner>\
    <queue_name>all.q@n1</queue_name><slots>1</slots><hard_request name='gpu'>1</hard_request></job_list></queue_info></job_info>\x002";
