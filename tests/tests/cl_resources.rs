//! Programs, memory and queues on real drivers.
#![allow(unsafe_code)]

mod cl_support;

use std::num::NonZeroUsize;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::process::ExitCode;
use std::time::Duration;

use cl_core::{
    Arena, Buffer, Context, Device, Error, Event, Kernel, PinnedBuffer, Program, Queue, QueuePool,
};
use cl_support::*;
use workspace_tests::harness::{self, Sandbox, Setup, Test};

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Device, Context, Program, Kernel, Queue, Event, Arena, QueuePool, Error)>();
    const fn keyed<T: Eq + std::hash::Hash>() {}
    keyed::<(Device, Context, Program, Event, cl_core::Selection, cl_core::Code, cl_core::Grid)>();
    shareable::<(Buffer<u8>, PinnedBuffer<u8>, cl_cache::Cache, cl_cache::SetupGuard)>();
    const fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    unwind_safe::<(Context, Program, Kernel, Queue, Event, Arena, Buffer<u8>, PinnedBuffer<u8>)>();
};

fn main() -> ExitCode {
    let portable = on_each_driver![
        a_build_error_carries_its_log,
        offsets_count_elements,
        bad_requests_are_refused,
        pinned_transfers_chain,
        pinned_memory_of_the_callers_is_used_in_place_and_freed,
        a_lent_buffer_is_a_kernel_argument,
        an_arena_carves_and_reuses,
        handles_keep_their_context,
    ];
    let pocl = || Setup::test_devices().warm();
    let isolated = tests![isolated:
        threads_share_an_arena_and_a_pool: pocl(),
        a_pool_reuses_its_queues: pocl(),
        a_discarded_queue_is_replaced: pocl(),
        profiles_are_in_order: pocl(),
    ];
    let sandboxed = tests![sandboxed: oclgrind_reports_an_overrun: Setup::oclgrind()];
    let overrun = Test::helper("overrun", || {
        let queue = queue();
        let buffer = Buffer::from_slice(queue.context(), &[0_u32]).unwrap();
        add(&queue, &mut add_kernel(queue.context()), &buffer, 2).unwrap().wait(LONG).unwrap();
    });
    let huge = Test::isolated("a_huge_fill_reaches_every_part", Setup::test_devices(), huge_fill);
    let portable = portable.chain([huge]);
    harness::run(portable.chain(isolated).chain(sandboxed).chain([overrun]))
}

/// Shows that an empty log means something.
fn oclgrind_reports_an_overrun(sandbox: &Sandbox) {
    sandbox.succeed(&mut sandbox.helper("overrun"));
    assert_mentions(sandbox.take_findings(), &["Invalid write"]);
}

fn a_build_error_carries_its_log() {
    let error = Program::from_source(&context(), "kernel void k() { misspelt; }", "").unwrap_err();
    assert_mentions(error, &["clBuildProgram", "CL_BUILD_PROGRAM_FAILURE (-11)", "misspelt"]);
}

fn offsets_count_elements() {
    let queue = queue();
    let source = Buffer::from_slice(queue.context(), &[1_u64, 2, 3, 4]).unwrap();
    let target = Buffer::new(queue.context(), 6).unwrap();
    queue.fill(&target, .., 9).unwrap();
    queue.fill(&target, 1..=1, 8).unwrap();
    queue.copy(&source, 1..3, &target, 2).unwrap();
    queue.write(&target, 5, &[7]).unwrap();
    queue.write(&target, 6, &[]).unwrap();
    assert_eq!(queue.read(&target, .., Duration::MAX).unwrap(), [9, 8, 2, 3, 9, 7]);
    assert_eq!(queue.read(&target, 2..4, LONG).unwrap(), [2, 3]);
    let empty = Buffer::<u64>::from_slice(queue.context(), &[]).unwrap();
    assert!(queue.read(&empty, .., LONG).unwrap().is_empty());
}

fn bad_requests_are_refused() {
    let (queue, foreign) = (queue(), queue());
    let mut kernel = add_kernel(queue.context());
    let buffer = Buffer::<u32>::new(queue.context(), 4).unwrap();
    let mut pinned = PinnedBuffer::<u32>::new(&queue, 8).unwrap();
    let refused = [
        add(&queue, &mut kernel, &pinned, 0),
        add(&foreign, &mut kernel, &buffer, 0),
        foreign.fill(&buffer, .., 0),
        queue.write(&buffer, 4, &[0]),
        queue.write(&buffer, usize::MAX, &[0]),
        queue.fill(&buffer, ..=usize::MAX, 0),
        queue.copy(&buffer, 2.., &buffer, 3),
        queue.upload(&mut pinned, .., &buffer, 0),
        queue.download(&mut pinned, 7..9, &buffer, 0),
        queue.reclaim(&mut pinned),
    ];
    for (index, result) in refused.iter().enumerate() {
        assert!(matches!(result, Err(Error::Invalid(_))), "request {index}: {result:?}");
    }
    // The size in bytes would wrap to 4.
    assert!(
        Buffer::<u32>::new(queue.context(), usize::MAX / 4 + 2).unwrap_err().is_out_of_memory()
    );
    assert!(matches!(Program::from_source(queue.context(), SOURCE, "\0"), Err(Error::Invalid(_))));
}

fn pinned_memory_of_the_callers_is_used_in_place_and_freed() {
    struct Owned(Vec<u8>, #[expect(dead_code)] std::sync::Arc<()>);
    impl AsMut<[u8]> for Owned {
        fn as_mut(&mut self) -> &mut [u8] {
            &mut self.0
        }
    }
    let queue = Queue::new(&Context::new(&harness::devices()[0]).unwrap()).unwrap();
    let (buffer, owners) =
        (Buffer::<u8>::new(queue.context(), 2).unwrap(), std::sync::Arc::new(()));
    let memory = Owned(vec![1, 2, 3, 4], owners.clone());
    let address = memory.0.as_ptr();
    let mut pinned = PinnedBuffer::from_memory(&queue, memory).unwrap();
    queue.upload(&mut pinned, ..2, &buffer, 0).unwrap();
    queue.download(&mut pinned, 2.., &buffer, 0).unwrap().wait(LONG).unwrap();
    assert_eq!(pinned.as_slice().unwrap(), [1, 2, 1, 2]);
    assert_eq!(pinned.as_slice().unwrap().as_ptr(), address);
    drop(pinned);
    assert!(harness::eventually(|| std::sync::Arc::strong_count(&owners) == 1));
}

fn pinned_transfers_chain() {
    let queue = queue();
    let buffer = Buffer::from_slice(queue.context(), &[0_u32; 4]).unwrap();
    let mut pinned = PinnedBuffer::new(&queue, 6).unwrap();
    pinned.as_mut_slice().unwrap().copy_from_slice(&[10, 20, 30, 40, 50, 60]);
    queue.upload(&mut pinned, 1..4, &buffer, 1).unwrap();
    add(&queue, &mut add_kernel(queue.context()), &buffer, 4).unwrap();
    queue.download(&mut pinned, 3.., &buffer, 1).unwrap().wait(LONG).unwrap();
    assert_eq!(pinned.as_slice().unwrap(), [10, 20, 30, 21, 31, 41]);
}

fn a_lent_buffer_is_a_kernel_argument() {
    let queue = queue();
    let mut kernel = add_kernel(queue.context());
    let mut pinned = PinnedBuffer::new(&queue, 3).unwrap();
    for round in 0..2_u32 {
        pinned.as_mut_slice().unwrap().fill(round);
        queue.lend(&mut pinned).unwrap();
        add(&queue, &mut kernel, &pinned, 3).unwrap().wait(LONG).unwrap();
        assert!(matches!(pinned.as_slice(), Err(Error::Busy)));
        queue.reclaim(&mut pinned).unwrap().wait(LONG).unwrap();
        assert_eq!(pinned.as_slice().unwrap(), [round + 1; 3]);
    }
}

fn an_arena_carves_and_reuses() {
    let queue = queue();
    let alignment = queue.context().device().alignment;
    let arena = Arena::new(queue.context(), 3 * alignment).unwrap();
    let [first, second, third] = [1, 2, 3].map(|value| {
        let buffer = arena.buffer::<u8>(3).unwrap();
        queue.write(&buffer, 0, &[value; 3]).unwrap().wait(LONG).unwrap();
        buffer
    });
    assert_eq!(arena.used(), 9);
    assert!(arena.buffer::<u8>(1).unwrap_err().is_out_of_memory());
    drop(second);
    assert!(arena.buffer::<u8>(alignment + 1).is_err());
    queue.fill(&arena.buffer::<u8>(alignment).unwrap(), .., 9).unwrap();
    assert_eq!(queue.read(&first, .., LONG).unwrap(), [1; 3]);
    assert_eq!(queue.read(&third, .., LONG).unwrap(), [3; 3]);
    drop((first, third));
    let whole = arena.buffer::<u8>(arena.capacity()).unwrap();
    drop(arena);
    queue.fill(&whole, .., 4).unwrap();
    assert_eq!(queue.read(&whole, ..1, LONG).unwrap(), [4]);
}

fn handles_keep_their_context() {
    let (queue, mut kernel, buffer) = {
        let context = context();
        let buffer = Buffer::from_slice(&context, &[1_u32]).unwrap();
        (Queue::new(&context).unwrap(), add_kernel(&context), buffer)
    };
    add(&queue, &mut kernel, &buffer, 1).unwrap();
    drop(kernel);
    assert_eq!(queue.read(&buffer, .., LONG).unwrap(), [2]);
}

fn threads_share_an_arena_and_a_pool() {
    let context = context();
    let program = Program::from_source(&context, SOURCE, "").unwrap();
    let arena = Arena::new(&context, 1 << 16).unwrap();
    let pool = QueuePool::new(&context, NonZeroUsize::new(2).unwrap());
    let work = |thread: u32| {
        let mut kernel = program.kernel("add").unwrap();
        for round in 0..20 {
            let (queue, buffer) = (pool.take().unwrap(), arena.buffer(50).unwrap());
            queue.write(&buffer, 0, &[100 * thread + round; 50]).unwrap();
            add(&queue, &mut kernel, &buffer, 50).unwrap();
            assert_eq!(queue.read(&buffer, .., LONG).unwrap(), [100 * thread + round + 1; 50]);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || work(thread)))));
    assert_eq!(arena.used(), 0);
}

fn a_pool_reuses_its_queues() {
    let pool = QueuePool::new(&context(), NonZeroUsize::new(2).unwrap());
    let address = |queue: &Queue| std::ptr::from_ref(queue);
    let returned = address(&pool.take().unwrap());
    let taken = [(); 4].map(|()| pool.take().unwrap());
    let [a, b, c, d] = taken.each_ref().map(|queue| address(queue));
    assert!(a == returned && a != b && (c, d) == (a, b));
}

fn a_discarded_queue_is_replaced() {
    let pool = QueuePool::new(&context(), NonZeroUsize::MIN);
    let [failed, sharer] = [(); 2].map(|()| pool.take().unwrap());
    assert_eq!(*failed, *sharer);
    failed.discard();
    assert_ne!(*pool.take().unwrap(), *sharer);
    sharer.finish(LONG).unwrap();
}

fn profiles_are_in_order() {
    let queue = QueuePool::with_profiling(&context(), NonZeroUsize::MIN).take().unwrap();
    let buffer = Buffer::from_slice(queue.context(), &[0_u32; 1000]).unwrap();
    let event = add(&queue, &mut add_kernel(queue.context()), &buffer, 1000).unwrap();
    event.wait(LONG).unwrap();
    let profile = event.profile().unwrap();
    assert!([profile.queued, profile.submitted, profile.started, profile.ended].is_sorted());
    assert!(profile.duration() > Duration::ZERO);
}

fn huge_fill() {
    let queue = queue();
    let device = queue.context().device();
    let wanted = if device.is_gpu() { 4_200_000_000 } else { (1 << 30) + 4096 };
    let len = device.max_allocation.min(wanted) as usize;
    let buffer = Buffer::<u8>::new(queue.context(), len).unwrap();
    queue.fill(&buffer, len - 1.., 9).unwrap();
    queue.fill(&buffer, ..len - 1, 7).unwrap();
    let read = |range| queue.read(&buffer, range, Duration::from_secs(300)).unwrap();
    for seam in (1 << 30..len - 2).step_by(1 << 30) {
        assert_eq!(read(seam - 1..seam + 1), [7, 7]);
    }
    assert_eq!((read(0..1), read(len - 2..len)), (vec![7], vec![7, 9]));
}
