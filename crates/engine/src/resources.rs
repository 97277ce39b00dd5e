//! The threads, memory and temporary folder that a process may use.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use unskew_plan::{Error, fail};
use unskew_tables::Scratch;

use crate::error::{BAD_SETTING, FAILURE, error_of};

const MAX_THREADS: usize = 4096;
const MIN_THREAD_BYTES: u64 = 4 << 20;
/// Expressions are evaluated by recursion, and may be two thousand operators deep.
const STACK_BYTES: usize = 64 << 20;

pub struct Resources {
    pub threads: usize,
    memory_limit: u64,
    pub scratch: Scratch,
    pub runtime: Arc<RuntimeEnv>,
    /// One single-threaded runtime for each task that can run, so that no task's duration holds another's work.
    idle: Mutex<Vec<Thread>>,
    turns: Arc<Semaphore>,
}

impl Resources {
    /// What is not given follows the machine, or its cgroup.
    pub fn new(
        threads: Option<usize>,
        memory_limit: Option<u64>,
        temp_dir: Option<PathBuf>,
    ) -> Result<Arc<Self>, Error> {
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let memory_limit = memory_limit.unwrap_or_else(|| {
            let mut system = sysinfo::System::new();
            system.refresh_memory();
            system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) / 10 * 7
        });
        if !(1..=MAX_THREADS).contains(&threads) {
            return fail!(BAD_SETTING, "the number of threads or slots must be from 1 to {MAX_THREADS}");
        }
        if memory_limit < threads as u64 * MIN_THREAD_BYTES {
            return fail!(BAD_SETTING, "the memory limit must be at least 4m for each of the {threads} thread(s)");
        }
        let parent = temp_dir.unwrap_or_else(std::env::temp_dir);
        let scratch = Scratch::new(&parent, "unskew-")
            .map_err(|e| FAILURE.error(format!("cannot keep temporary files in {}: {e}", parent.display())))?;
        let runtime = RuntimeEnvBuilder::new();
        let runtime = runtime.with_temp_file_path(scratch.path()).with_max_temp_directory_size(u64::MAX);
        let runtime = runtime.build_arc().map_err(error_of)?;
        let turns = Arc::new(Semaphore::new(threads));
        Ok(Arc::new(Self { threads, memory_limit, scratch, runtime, idle: Mutex::default(), turns }))
    }

    /// Half of the limit is for operators. Blocks need a part of their own, because no operator can evict them.
    pub fn task_memory(&self) -> u64 {
        self.memory_limit / 2 / self.threads as u64
    }

    /// What is left after operators and blocks covers the batches in flight.
    pub fn block_memory(&self) -> u64 {
        self.memory_limit / 8 * 3
    }

    /// Runs work on a thread of its own once one is free. Dropping the future cancels it.
    pub async fn on_thread<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.turns.acquire().await.map_err(|error| DataFusionError::External(error.into()))?;
        let start = || {
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .thread_stack_size(STACK_BYTES)
                .enable_all()
                .build()
        };
        let free = self.idle.lock().extract_if(.., |thread| thread.work.strong_count() == 0).next();
        let runtime = free.map_or_else(start, |thread| Ok(thread.runtime))?;
        let token = Arc::new(());
        let witness = Arc::downgrade(&token);
        let handle = AbortOnDropHandle::new(runtime.spawn(async move {
            let _token = token;
            work.await
        }));
        let _borrowed = Borrowed { thread: Some(Thread { runtime, work: witness }), home: &self.idle };
        handle.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
    }
}

struct Thread {
    runtime: Runtime,
    /// Lives as long as the thread's last work. Work that was cancelled may still be stuck, such as on a hung disk.
    work: Weak<()>,
}

struct Borrowed<'a> {
    thread: Option<Thread>,
    home: &'a Mutex<Vec<Thread>>,
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.home.lock().extend(self.thread.take());
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        self.idle.get_mut().drain(..).for_each(|thread| thread.runtime.shutdown_background());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_its_task_and_frees_the_slot() {
        let resources = Resources::new(Some(1), None, None).unwrap();
        let error = crate::error_of(resources.on_thread::<()>(async { panic!("a bug") }).await.unwrap_err());
        assert!(error.condition().name == "INTERNAL_ERROR" && error.message().contains("a bug"), "{error}");
        assert_eq!(resources.on_thread(async { Ok(7) }).await.unwrap(), 7);
    }
}
