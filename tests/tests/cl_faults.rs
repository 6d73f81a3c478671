//! `cl-core` and `cl-cache` on a driver that fails, lies and hangs.

mod cl_support;

use std::collections::BTreeSet;
use std::process::ExitCode;

use cl_cache::Cache;
use cl_core::{Arena, Buffer, Code, Context, Device, Error, PinnedBuffer, Profile, Queue};
use cl_support::*;
use workspace_tests::faults::{self, Action, DEVICE_LOST, Disguise, Fault, OUT_OF_MEMORY, Plan};
use workspace_tests::harness::{self, Setup, Test};

fn main() -> ExitCode {
    let faulty = || Setup::pocl().faults().warm();
    let small = Disguise::all().max_allocation(4096).global_memory(6000).max_work_group_size(8);
    let apple = (Plan::default().platform(0, "Apple", "Apple"))
        .disguise(Disguise::all().profile([0, 3, 6, 24_000_006]).vendor("AMD"))
        .disguise(Disguise::device(0).vendor("Apple"));
    let crowded = Disguise::all().unified_memory(false).amd_free_memory(4);
    // Reads go through staging memory only on a device with memory of its own.
    let card = faulty().plan(Plan::default().disguise(Disguise::all().unified_memory(false)));
    let on_a_card = [
        Test::isolated(
            "each_call_on_a_card_can_fail",
            card.clone(),
            each_call_of_a_cached_run_can_fail,
        ),
        Test::isolated("a_card_can_be_lost_at_each_call", card, a_device_can_be_lost_at_each_call),
    ];
    harness::run(on_a_card.into_iter().chain(tests![isolated:
        each_call_of_a_cached_run_can_fail: faulty(),
        each_call_of_a_first_run_can_fail: faulty(),
        a_device_can_be_lost_at_each_call: faulty(),
        each_command_can_be_late: faulty(),
        skipped_and_corrupted_commands_change_the_result: faulty(),
        errors_name_the_call_the_code_and_the_device: Setup::pocl_twins().faults(),
        a_failed_command_is_an_error_of_its_event: faulty(),
        a_stalled_transfer_keeps_its_memory: faulty(),
        a_panic_does_not_free_memory_in_use: faulty(),
        a_timed_out_read_keeps_its_memory: faulty(),
        an_idle_pinned_buffer_needs_no_driver: faulty(),
        a_hung_call_holds_up_only_its_own_device: Setup::pocl_twins().faults(),
        new_memory_is_zeroed: faulty(),
        zeroing_is_ordered_among_other_commands: faulty(),
        a_failed_zeroing_is_an_error: faulty(),
        apples_profiling_times_are_ticks: Setup::pocl_twins().plan(apple),
        amd_never_spills_into_host_memory: faulty().plan(Plan::default().disguise(crowded)),
        a_drivers_error_names_the_kernel_and_the_argument: faulty(),
        a_driver_may_withhold_argument_information: faulty(),
        small_limits_are_respected: faulty().plan(Plan::default().disguise(small)),
    ]))
}

const LEN: usize = 100;

/// Uses every kind of object and command, and tells whether the result is right.
fn build_and_run(device: &Device, cache: &Cache) -> Result<bool, Failure> {
    let context = Context::new(device)?;
    let mut kernel = cache.build(&context, SOURCE, "", adds(1))?.program.kernel("add")?;
    let (queue, arena) = (Queue::with_profiling(&context)?, Arena::new(&context, 4096)?);
    let (first, second) = (arena.buffer::<u32>(LEN)?, Buffer::new(&context, LEN)?);
    let mut pinned = PinnedBuffer::new(&queue, LEN)?;
    pinned.as_mut_slice()?.fill(5);
    queue.upload(&mut pinned, .., &first, 0)?;
    queue.fill(&first, ..1, 7)?;
    queue.write(&first, 1, &[9])?;
    let launch = add(&queue, &mut kernel, &first, LEN)?;
    queue.copy(&first, .., &second, 0)?;
    queue.download(&mut pinned, .., &second, 0)?;
    queue.lend(&mut pinned)?;
    add(&queue, &mut kernel, &pinned, LEN)?;
    queue.reclaim(&mut pinned)?;
    let mut copied = [0];
    queue.write_from(&first, 0, &[3], LONG)?;
    queue.read_into(&first, 0, &mut copied, LONG)?;
    launch.profile()?;
    // In two parts, and through staging memory.
    let large = vec![6_u8; 600 << 10];
    let third = Buffer::new(&context, large.len())?;
    queue.write(&third, 0, &large)?;
    let is_whole = queue.read(&third, .., LONG)? == large;
    Ok(is_whole
        && copied == [3]
        && pinned.as_slice()? == [[9, 11].as_slice(), &[7; LEN - 2]].concat())
}

/// Strikes call 1, 2 and so on until a run is too short to be struck. Returns the functions struck.
fn sweep(
    fault: impl Fn(u64) -> Fault,
    prepare: impl Fn(&Cache),
    check: impl Fn(Result<bool, Failure>),
) -> BTreeSet<String> {
    let (device, cache) = (harness::devices().remove(0), Cache::default());
    assert!(build_and_run(&device, &cache).unwrap());
    let mut struck = BTreeSet::new();
    for n in 1.. {
        prepare(&cache);
        faults::arm([fault(n)]);
        let result = build_and_run(&device, &cache);
        let fired = faults::disarm().fired;
        println!("call {n}: {:?}: {result:?}", fired.first());
        faults::assert_no_leak();
        if fired.is_empty() {
            assert!(result.unwrap());
            break;
        }
        check(result);
        struck.extend(fired);
    }
    struck
}

fn right_or_the_injected_error(result: Result<bool, Failure>) {
    match result {
        Ok(right) => assert!(right),
        Err(Failure::OpenCl(error)) => assert_eq!(error.code(), Some(Code(DEVICE_LOST))),
        Err(Failure::WrongAnswer) => panic!("a failed call went unnoticed"),
    }
}

/// Fails each call alone, and names the functions struck. It counts within a function, because how
/// many waits come before a call depends on when the commands end.
fn fail_each_call(prepare: impl Fn(&Cache)) -> String {
    let (device, cache) = (harness::devices().remove(0), Cache::default());
    assert!(build_and_run(&device, &cache).unwrap());
    prepare(&cache);
    faults::arm([]);
    assert!(build_and_run(&device, &cache).unwrap());
    let struck = faults::disarm().calls.into_keys().flat_map(|function| {
        let fault = |n| Fault::nth(n, Action::Fail(DEVICE_LOST)).function(&function);
        sweep(fault, &prepare, right_or_the_injected_error)
    });
    Vec::from_iter(struck).join(" ")
}

fn each_call_of_a_cached_run_can_fail() {
    let struck = fail_each_call(|_| ());
    assert_mentions(struck, &["WithBinary", "SubBuffer", "Unmap", "Profiling", "ReleaseContext"]);
}

fn each_call_of_a_first_run_can_fail() {
    let struck = fail_each_call(|cache| drop(cache.clear().unwrap()));
    assert_mentions(struck, &["WithSource", "clGetProgramInfo", "clGetProgramBuildInfo"]);
}

fn a_device_can_be_lost_at_each_call() {
    let struck = sweep(
        |n| Fault::from_nth(n, Action::Fail(DEVICE_LOST)),
        |_| (),
        right_or_the_injected_error,
    );
    assert_eq!(struck.iter().filter(|function| function.starts_with("clRelease")).count(), 6);
}

fn each_command_can_be_late() {
    let struck =
        sweep(|n| Fault::nth(n, Action::Late(SHORT)), |_| (), |result| assert!(result.unwrap()));
    assert_eq!(struck.len(), 8, "{struck:?}");
}

/// Shows that these faults bite, so that the tests of checked results mean something.
fn skipped_and_corrupted_commands_change_the_result() {
    let (device, cache) = (harness::devices().remove(0), Cache::off());
    let skipped = ["WriteBuffer", "FillBuffer", "CopyBuffer", "NDRangeKernel", "ReadBuffer"];
    let corrupted = ["WriteBuffer", "ReadBuffer", "MapBuffer", "UnmapMemObject"];
    let cases = [
        (Action::Skip, &skipped[..]),
        (Action::Corrupt, &corrupted),
        (Action::Scramble, &corrupted),
    ];
    for (action, commands) in cases {
        for command in commands {
            faults::arm([Fault::always(action).function(&format!("clEnqueue{command}"))]);
            let result = build_and_run(&device, &cache);
            assert!(
                matches!(result, Ok(false) | Err(Failure::WrongAnswer)),
                "{action:?} {command}"
            );
        }
    }
}

fn errors_name_the_call_the_code_and_the_device() {
    let devices = harness::devices();
    faults::arm([Fault::always(Action::Fail(OUT_OF_MEMORY)).device(1)]);
    Context::new(&devices[0]).unwrap();
    let error = Context::new(&devices[1]).unwrap_err();
    assert!(error.is_out_of_memory());
    let parts =
        ["clCreateContext", "CL_MEM_OBJECT_ALLOCATION_FAILURE (-4)", "device 1", &devices[1].name];
    assert_mentions(error, &parts);

    faults::arm([Fault::always(Action::Fail(-12345))]);
    let error = Context::new(&devices[0]).unwrap_err();
    assert_eq!((error.code(), error.is_out_of_memory()), (Some(Code(-12345)), false));
    assert_mentions(error, &["unknown", "-12345"]);
}

fn a_failed_command_is_an_error_of_its_event() {
    let queue = queue();
    let buffer = Buffer::from_slice(queue.context(), &[0_u32; LEN]).unwrap();
    faults::arm([Fault::nth(1, Action::FailLater(OUT_OF_MEMORY))]);
    let event = queue.fill(&buffer, .., 1).unwrap();
    assert!(event.wait(LONG).unwrap_err().is_out_of_memory());
    assert_mentions(event.is_complete().unwrap_err(), &["clEnqueueFillBuffer"]);
}

fn live_buffers() -> u64 {
    faults::stats().live["buffer"]
}

fn staging() -> (Queue, Buffer<u32>, PinnedBuffer<u32>) {
    let queue = queue();
    let buffer = Buffer::from_slice(queue.context(), &[3; LEN]).unwrap();
    let mut pinned = PinnedBuffer::new(&queue, LEN).unwrap();
    pinned.as_mut_slice().unwrap().fill(4);
    (queue, buffer, pinned)
}

fn a_stalled_transfer_keeps_its_memory() {
    let (queue, buffer, mut pinned) = staging();
    faults::arm([Fault::nth(1, Action::Stall)]);
    let event = queue.upload(&mut pinned, .., &buffer, 0).unwrap();
    assert!(!event.is_complete().unwrap());
    assert!(matches!(event.wait(SHORT), Err(Error::Timeout { call: "clEnqueueWriteBuffer", .. })));
    assert!(matches!(pinned.as_slice(), Err(Error::Busy)));
    assert!(matches!(pinned.as_mut_slice(), Err(Error::Busy)));
    let other = Queue::new(queue.context()).unwrap();
    assert!(matches!(other.download(&mut pinned, .., &buffer, 0), Err(Error::Busy)));

    drop(pinned);
    assert_eq!(live_buffers(), 2);
    faults::release();
    assert_eq!(queue.read(&buffer, .., LONG).unwrap(), [4; LEN]);
    drop((queue, other, buffer, event));
    faults::assert_no_leak();
}

fn a_panic_does_not_free_memory_in_use() {
    let panicked = std::panic::catch_unwind(|| {
        let (queue, buffer, mut pinned) = staging();
        faults::arm([Fault::nth(1, Action::Stall)]);
        queue.download(&mut pinned, .., &buffer, 0).unwrap();
        panic!("on purpose");
    });
    assert!(panicked.is_err());
    assert_eq!(live_buffers(), 1);
    faults::release();
    faults::assert_no_leak();
}

fn a_timed_out_read_keeps_its_memory() {
    // Allocators unmap blocks of this size at once, so a late access to a freed one would crash.
    const BYTES: usize = 40 << 20;
    let queue = queue();
    let buffer = Buffer::<u8>::new(queue.context(), BYTES).unwrap();
    faults::arm([Fault::nth(1, Action::Stall)]);
    queue.write(&buffer, 0, &vec![1; BYTES]).unwrap();
    assert!(matches!(queue.read(&buffer, .., SHORT), Err(Error::Timeout { .. })));
    let end = queue.marker().unwrap();
    drop((queue, buffer));
    faults::release();
    end.wait(LONG).unwrap();
    drop(end);
    faults::assert_no_leak();
}

fn an_idle_pinned_buffer_needs_no_driver() {
    let (queue, buffer, mut pinned) = staging();
    queue.download(&mut pinned, .., &buffer, 0).unwrap();
    // Only a later command is waited for.
    queue.finish(LONG).unwrap();
    faults::arm([]);
    assert_eq!(pinned.as_mut_slice().unwrap(), [3; LEN]);
    assert!(faults::stats().calls.is_empty());
}

fn a_hung_call_holds_up_only_its_own_device() {
    let devices = harness::devices();
    faults::arm([Fault::nth(1, Action::Hang).device(0)]);
    std::thread::scope(|scope| {
        let hung = scope.spawn(|| Context::new(&devices[0]));
        assert!(harness::eventually(|| !faults::stats().fired.is_empty()));
        Queue::new(&Context::new(&devices[1]).unwrap()).unwrap().finish(LONG).unwrap();
        assert!(!hung.is_finished());
        faults::release();
        hung.join().unwrap().unwrap();
    });
}

fn small_limits_are_respected() {
    let queue = queue();
    let error = Buffer::<u32>::new(queue.context(), 1025).unwrap_err();
    assert!(matches!(error, Error::TooLarge { bytes: 4100, limit: 4096, .. }));
    let buffer = Buffer::from_slice(queue.context(), &[0_u32; 1024]).unwrap();
    assert!(Buffer::<u32>::new(queue.context(), 1024).unwrap_err().is_out_of_memory());

    let mut kernel = add_kernel(queue.context());
    assert_eq!(kernel.max_work_group_size(), 8);
    add(&queue, &mut kernel, &buffer, 1001).unwrap();
    assert_eq!(queue.read(&buffer, 1000..1002, LONG).unwrap(), [1, 0]);
}

#[allow(unsafe_code)]
fn new_memory_is_zeroed() {
    faults::arm([Fault::always(Action::Garbage)]);
    let queue = queue();
    let (context, read) = (queue.context(), |buffer| queue.read::<u8>(&buffer, .., LONG).unwrap());
    let arena = Arena::new(context, 4096).unwrap();
    // SAFETY: the fault library has written every element.
    unsafe {
        assert_eq!(read(Buffer::uninit(context, 3).unwrap()), [0xff; 3]);
        assert_eq!(read(arena.uninit_buffer(3).unwrap()), [0xff; 3]);
        assert_eq!(PinnedBuffer::<u8>::uninit(&queue, 3).unwrap().as_slice().unwrap(), [0xff; 3]);
    }
    for len in [0, 1, 6, 48, 1001] {
        assert_eq!(read(Buffer::new(context, len).unwrap()), vec![0; len]);
        assert_eq!(read(arena.buffer(len).unwrap()), vec![0; len]);
        assert_eq!(PinnedBuffer::<u8>::new(&queue, len).unwrap().as_slice().unwrap(), vec![0; len]);
    }

    // Whichever command is the first to use it.
    let new = || Buffer::<u32>::new(context, 2).unwrap();
    let [written, launched, source, target, uploaded, downloaded, sliced] = [(); 7].map(|()| new());
    let (mut pinned, mut slice) = (PinnedBuffer::new(&queue, 2).unwrap(), [9; 2]);
    queue.write(&written, 0, &[1]).unwrap();
    add(&queue, &mut add_kernel(context), &launched, 1).unwrap();
    queue.copy(&source, ..1, &target, 0).unwrap();
    queue.upload(&mut pinned, ..1, &uploaded, 0).unwrap();
    queue.download(&mut pinned, .., &downloaded, 0).unwrap();
    queue.read_into(&sliced, 0, &mut slice, LONG).unwrap();
    let found = [written, launched, target, uploaded].map(|it| queue.read(&it, .., LONG).unwrap());
    assert_eq!(found, [[1, 0], [1, 0], [0, 0], [0, 0]]);
    assert_eq!([pinned.as_slice().unwrap(), &slice], [[0; 2]; 2]);
}

fn zeroing_is_ordered_among_other_commands() {
    let first = queue();
    let second = Queue::new(first.context()).unwrap();
    let arena = Arena::new(first.context(), 4).unwrap();
    faults::arm([Fault::nth(1, Action::Stall)]);
    // After the commands of the room's last owner, and before those of another queue.
    first.fill(&arena.buffer::<u8>(4).unwrap(), .., 7).unwrap();
    let buffer = arena.buffer::<u8>(4).unwrap();
    first.write(&buffer, 0, &[1]).unwrap();
    let written = second.write(&buffer, 1, &[2]).unwrap();
    assert!(matches!(written.wait(SHORT), Err(Error::Timeout { .. })));
    faults::release();
    written.wait(LONG).unwrap();
    assert_eq!(first.read(&buffer, .., LONG).unwrap(), [1, 2, 0, 0]);
}

fn a_failed_zeroing_is_an_error() {
    let queue = queue();
    faults::arm([Fault::always(Action::FailLater(OUT_OF_MEMORY)).function("clEnqueueFillBuffer")]);
    let new = || Buffer::<u8>::new(queue.context(), 1).unwrap();
    assert!(queue.read(&new(), .., LONG).unwrap_err().is_out_of_memory());
    assert!(queue.read_into(&new(), 0, &mut [0], LONG).unwrap_err().is_out_of_memory());
    assert!(new().as_raw().unwrap_err().is_out_of_memory());
}

fn apples_profiling_times_are_ticks() {
    let [own, other] = [0, 1].map(|number| {
        let queue = Queue::with_profiling(&Context::new(&harness::devices()[number]).unwrap());
        let event = queue.unwrap().marker().unwrap();
        event.wait(LONG).and_then(|()| event.profile()).unwrap()
    });
    assert_eq!(own, Profile { queued: 0, submitted: 125, started: 250, ended: 1_000_000_250 });
    assert_eq!(other.duration().as_millis(), 24);
}

fn amd_never_spills_into_host_memory() {
    let queue = queue();
    let context = queue.context();
    assert_eq!(context.device().free_memory(), Some(4096));
    faults::arm([]);
    let refused = [
        Buffer::<u8>::new(context, 4097).err(),
        Buffer::from_slice(context, &[0_u8; 4097]).err(),
        Arena::new(context, 4097).err(),
    ];
    for error in refused.map(Option::unwrap) {
        assert!(error.is_out_of_memory());
        assert_mentions(error, &["4097 bytes", "only 4096 are free"]);
    }
    assert_eq!(faults::stats().calls_of("clCreateBuffer"), 0);
    Buffer::<u8>::new(context, 4096).unwrap();
    PinnedBuffer::<u8>::new(&queue, 4097).unwrap();
}

fn a_drivers_error_names_the_kernel_and_the_argument() {
    let (queue, buffer, _) = staging();
    let mut kernel = add_kernel(queue.context());
    for (nth, action, function, subject) in [
        (2, Action::Fail(-51), "clSetKernelArg", "argument 1 (uint n) of kernel add"),
        (1, Action::Fail(-5), "clEnqueueNDRangeKernel", "kernel add"),
        (1, Action::FailLater(-5), "clEnqueueNDRangeKernel", "kernel add"),
    ] {
        faults::arm([Fault::nth(nth, action).function(function)]);
        let error = add(&queue, &mut kernel, &buffer, 1).and_then(|event| event.wait(LONG));
        assert_mentions(
            error.unwrap_err(),
            &[&format!("{function} failed for {subject} on device 0")],
        );
    }
}

fn a_driver_may_withhold_argument_information() {
    let (queue, buffer, _) = staging();
    faults::arm([Fault::always(Action::Fail(-19)).function("clGetKernelArgInfo")]);
    add(&queue, &mut add_kernel(queue.context()), &buffer, 1).unwrap();
    assert_eq!(
        (queue.read(&buffer, ..2, LONG).unwrap(), faults::stats().fired.len()),
        (vec![4, 3], 2)
    );
}
