//! The workers' threads.

use std::sync::{Arc, Weak, mpsc};
use std::{io, thread};

use cl_cache::DriverThread;
use cl_core::Device;

use super::host::{Hashers, Host};
use super::job::{Failure, Job, JobHandle};
use crate::DeviceError;
use crate::device::worker::{DeviceWorker, Settings};

/// Weak, so that the jobs which a hung thread never takes keep no light cache alive.
type Jobs = mpsc::Receiver<Weak<Job>>;

/// The searcher's end of a worker's thread. Dropping it lets the thread end.
#[derive(Debug)]
pub(super) struct WorkerThread {
    jobs: mpsc::Sender<Weak<Job>>,
    pub(super) failure: Failure,
    /// `None` for the host.
    driver: Option<(Device, Arc<DriverThread>)>,
}

impl WorkerThread {
    pub(super) fn for_host(index: usize, host: Host) -> io::Result<Self> {
        let (jobs, inbox) = mpsc::channel();
        thread::Builder::new().name(format!("ethash-{index}")).spawn(move || {
            serve(index, &inbox, |job| {
                host.work(job);
                Ok(())
            })
        })?;
        Ok(Self { jobs, failure: Failure::default(), driver: None })
    }

    /// `earlier` is the device's last thread, which may still be freeing its memory.
    pub(super) fn for_device(
        index: usize,
        device: &Device,
        settings: &Settings,
        hashers: &Arc<Hashers>,
        earlier: Option<Arc<DriverThread>>,
    ) -> io::Result<Self> {
        let ((jobs, inbox), failure) = (mpsc::channel(), Failure::default());
        let (its_settings, its_failure, hashers) =
            (settings.clone(), failure.clone(), hashers.clone());
        let timeout = settings.timeout;
        let thread = settings.programs.start(
            format!("ethash-{index}"),
            device,
            move |context| DeviceWorker::open(context, &its_settings),
            move |worker| {
                if let Some(earlier) = earlier {
                    earlier.wait(timeout);
                }
                serve(index, &inbox, |job| worker.work(job, &hashers))
            },
            move |error| _ = its_failure.set(error),
        )?;
        Ok(Self { jobs, failure, driver: Some((device.clone(), Arc::new(thread))) })
    }

    /// Opens the device again, if it has failed.
    pub(super) fn restart_if_failed(
        &mut self,
        index: usize,
        settings: &Settings,
        hashers: &Arc<Hashers>,
    ) -> io::Result<()> {
        if let Some((device, thread)) = &self.driver
            && self.failure.get().is_some()
        {
            *self = Self::for_device(index, device, settings, hashers, Some(thread.clone()))?;
        }
        Ok(())
    }

    pub(super) fn send(&self, job: &Arc<Job>) {
        // A thread that has ended has left its failure.
        let _ = self.jobs.send(Arc::downgrade(job));
    }

    /// Lets the thread end. Gives a device's thread, which still has memory to free.
    pub(super) fn close(self) -> Option<Arc<DriverThread>> {
        self.driver.map(|(_, thread)| thread)
    }
}

fn serve(
    index: usize,
    inbox: &Jobs,
    mut work: impl FnMut(&JobHandle) -> Result<(), DeviceError>,
) -> Result<(), DeviceError> {
    for job in inbox.iter().filter_map(|job| job.upgrade()) {
        let job = JobHandle::new(job, index);
        work(&job)?;
        job.leave();
    }
    Ok(())
}
