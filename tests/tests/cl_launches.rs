//! Grids and arguments, on real drivers.
#![allow(unsafe_code)]

mod cl_support;

use std::process::ExitCode;

use cl_cache::{Cache, Outcome};
use cl_core::{
    Arena, Buffer, Error, Event, Grid, KernelArg, Local, PinnedBuffer, Program, Queue, RawArg,
};
use cl_support::*;
use workspace_tests::harness;

fn main() -> ExitCode {
    harness::run(on_each_driver![
        a_bare_size_stays_out_of_the_next_buffer,
        only_a_grid_is_rounded,
        a_grid_that_cannot_run_is_explained,
        wrong_arguments_are_named,
        right_arguments_are_accepted,
        arguments_are_checked_after_a_cache_hit,
        local_memory_is_limited,
    ])
}

fn build(source: &str) -> (Queue, Program) {
    let queue = queue();
    let program = Program::from_source(queue.context(), source, "").unwrap();
    (queue, program)
}

fn a_bare_size_stays_out_of_the_next_buffer() {
    let (queue, program) = build("kernel void ones(global uint *x) { x[get_global_id(0)] = 1; }");
    let arena = Arena::new(queue.context(), 1 << 16).unwrap();
    let (first, next) = (arena.buffer::<u32>(10).unwrap(), arena.buffer(1000).unwrap());
    queue.fill(&next, .., 7_u32).unwrap();
    // SAFETY: one work-item for each element.
    unsafe { queue.launch(&mut program.kernel("ones").unwrap(), 10, &[&first]) }.unwrap();
    assert_eq!(queue.read(&first, .., LONG).unwrap(), [1; 10]);
    assert_eq!(queue.read(&next, .., LONG).unwrap(), [7; 1000]);
}

/// Kernels that report their grid.
fn grid_program() -> (Queue, Program) {
    const BODY: &str = "(global uint *out) {
        for (int axis = 0; axis < 3; axis++) if (get_local_id(axis) || get_group_id(axis)) return;
        for (int axis = 0; axis < 3; axis++) out[axis] = get_global_size(axis);
        out[3] = get_global_id(0); out[4] = get_local_size(0); }";
    build(&format!(
        "kernel void unbound{BODY}
        kernel __attribute__((reqd_work_group_size(6, 1, 1))) void six{BODY}
        kernel __attribute__((reqd_work_group_size(2, 2, 1))) void square{BODY}"
    ))
}

fn report(queue: &Queue, program: &Program, name: &str, grid: Grid) -> cl_core::Result<Vec<u32>> {
    let out = Buffer::<u32>::new(queue.context(), 5)?;
    // SAFETY: one work-item writes the five results.
    unsafe { queue.launch(&mut program.kernel(name)?, grid, &[&out]) }?;
    queue.read(&out, .., LONG)
}

fn only_a_grid_is_rounded() {
    let (queue, program) = grid_program();
    // The last number, the group's size, is given where the driver does not choose it.
    for (name, grid, expected) in [
        ("unbound", Grid::from(257), &[257, 1, 1, 0][..]),
        ("unbound", Grid::from([7, 3]), &[7, 3, 1, 0]),
        ("unbound", Grid::from([2, 3, 5]).offset(4), &[2, 3, 5, 4]),
        ("unbound", Grid::from(12).group(4), &[12, 1, 1, 0, 4]),
        ("unbound", Grid::from([3, 0]), &[0; 5]),
        ("six", Grid::from(12), &[12, 1, 1, 0, 6]),
        ("unbound", Grid::new(257), &[512, 1, 1, 0, 256]),
        ("unbound", Grid::new(9).group(4).offset(5), &[12, 1, 1, 5, 4]),
        ("unbound", Grid::shaped([8, 3], [4, 2]), &[8, 4, 1, 0, 4]),
        ("unbound", Grid::new(0), &[0; 5]),
        ("six", Grid::new(7), &[12, 1, 1, 0, 6]),
    ] {
        let found = report(&queue, &program, name, grid).unwrap();
        assert!(found.starts_with(expected), "{grid:?} gave {found:?}");
    }
}

fn a_grid_that_cannot_run_is_explained() {
    let (queue, program) = grid_program();
    for (name, grid, expected) in [
        ("six", Grid::from(7), "do not divide into its required work-groups of [6, 1, 1]"),
        ("six", Grid::new(8).group(4), "requires work-groups of [6, 1, 1], not [4, 1, 1]"),
        ("square", Grid::new(8), "[2, 2, 1] have more dimensions than the grid"),
        ("unbound", Grid::from(7).group(2), "do not divide into the work-groups of [2, 1, 1]"),
        ("unbound", Grid::new(1).group(0), "outside the limits"),
        ("unbound", Grid::new(1).group(1 << 20), "outside the limits"),
        ("unbound", Grid::new(usize::MAX), "too many"),
        ("unbound", Grid::from(2).offset(usize::MAX), "too many"),
    ] {
        let error = report(&queue, &program, name, grid).unwrap_err();
        assert!(matches!(error, Error::Invalid(_)));
        assert_mentions(error, &[&format!("kernel {name}"), expected]);
    }
    assert_mentions(program.kernel("absent").unwrap_err(), &["kernel absent", "KERNEL_NAME"]);
}

const TYPED: &str = "typedef struct { uint low, high; } Pair;
    kernel void typed(global float *x, uint n, local uint *scratch, float3 v, Pair pair,
                      constant uint4 *table) {}";

/// Launches [`TYPED`] with right arguments, but for the one at `index`.
fn launch_typed(program: &Program, index: usize, other: &dyn KernelArg) -> cl_core::Result<Event> {
    let context = program.context();
    let (x, table) = (Buffer::<f32>::new(context, 1)?, Buffer::<u32>::new(context, 4)?);
    let mut arguments: [&dyn KernelArg; 6] =
        [&x, &1_u32, &Local(4), &[0_f32; 4], &[0_u32; 2], &table];
    arguments[index] = other;
    // SAFETY: the kernel does nothing, and a number in place of a buffer never reaches the driver.
    let event =
        unsafe { Queue::new(context)?.launch(&mut program.kernel("typed")?, 1, &arguments) }?;
    event.wait(LONG).map(|()| event)
}

fn wrong_arguments_are_named() {
    let (queue, program) = build(TYPED);
    let integers = Buffer::<u32>::new(queue.context(), 1).unwrap();
    let mut pinned = PinnedBuffer::<u64>::new(&queue, 1).unwrap();
    queue.lend(&mut pinned).unwrap().wait(LONG).unwrap();
    let cases: [(usize, &dyn KernelArg, &str, &str); 11] = [
        (0, &12_345_u64, "float* x", "8 bytes of ulong"),
        (0, &integers, "float* x", "a buffer of uint"),
        (0, &pinned, "float* x", "a buffer of ulong"),
        (0, &Local(8), "float* x", "local memory"),
        (1, &1_f32, "uint n", "4 bytes of float"),
        (1, &-1_i32, "uint n", "4 bytes of int"),
        (1, &1_u64, "uint n", "8 bytes of ulong"),
        (1, &integers, "uint n", "a buffer"),
        (2, &4_u64, "local uint* scratch", "8 bytes"),
        (3, &[0_f32; 3], "float3 v", "12 bytes of float"),
        (4, &integers, "Pair pair", "a buffer"),
    ];
    for (index, argument, declared, given) in cases {
        let error = launch_typed(&program, index, argument).unwrap_err();
        assert!(matches!(error, Error::Invalid(_)), "{error}");
        assert_mentions(error, &[&format!("argument {index} ({declared}) of kernel typed"), given]);
    }
    // SAFETY: nothing is launched.
    let too_few = unsafe { queue.launch(&mut program.kernel("typed").unwrap(), 1, &[]) };
    assert_mentions(too_few.unwrap_err(), &["kernel typed", "6 arguments, not 0"]);
}

fn right_arguments_are_accepted() {
    let (queue, program) = build(TYPED);
    let bytes = Buffer::<u8>::new(queue.context(), 16).unwrap();
    let vectors = Buffer::<[f32; 4]>::new(queue.context(), 1).unwrap();
    let other_type = Buffer::<u64>::new(queue.context(), 2).unwrap();
    let cases: [(usize, &dyn KernelArg); 6] = [
        (0, &bytes),
        (0, &vectors),
        (0, &RawArg::Handle(other_type.as_raw().unwrap())),
        (0, &RawArg::Handle(std::ptr::null_mut())),
        (1, &[0_u8; 4]),
        (4, &0_u64),
    ];
    for (index, argument) in cases {
        launch_typed(&program, index, argument).unwrap();
    }
}

fn arguments_are_checked_after_a_cache_hit() {
    let build = || Cache::default().build(&context(), TYPED, "", |it| launch_typed(it, 1, &0_u32));
    let built = build().and_then(|_| build()).unwrap();
    assert_eq!(built.outcome, Outcome::Hit);
    assert_mentions(launch_typed(&built.program, 1, &1_f32).unwrap_err(), &["uint n"]);
}

fn local_memory_is_limited() {
    let (queue, program) = build(
        "kernel void share(global uint *x, local uint *a, local uint *b) {
            local volatile uint own[256];
            a[0] = b[0] = own[x[0]] = 1; x[0] = own[x[0]] + a[0] + b[0]; }",
    );
    let limit = queue.context().device().local_memory as usize;
    let launch = |a, b| {
        let x = Buffer::<u32>::new(queue.context(), 1)?;
        // SAFETY: the kernel touches one element of each.
        unsafe { queue.launch(&mut program.kernel("share")?, 1, &[&x, &Local(a), &Local(b)]) }?;
        queue.read(&x, .., LONG)
    };
    assert_eq!(launch(limit / 4, limit / 2).unwrap(), [3]);
    for (a, b) in [(limit, limit), (limit / 2, limit / 2 - 512), (usize::MAX, usize::MAX)] {
        let error = launch(a, b).unwrap_err();
        assert_mentions(error, &["kernel share", "local memory", &format!("has {limit}")]);
    }
}
