; The runtime of code that runs inside Python. A failure jumps back to xb.attempt, and
; a call's live allocations are kept in a list, so that its caller can free them.
;
; A call starts threads when it first has work for them, and they end with it. So calls
; share nothing, and a forked child has no pool to repair. The call does not wait for
; that end: on a busy machine, a thread may not even have started by then.

; engine.py has the same struct.
%call = type {
  ptr, ptr, ; 0, 1: the next and previous links of the list of allocations
  ptr,      ; 2: the function that prints
  i64,      ; 3: how many threads may work
  %failure, ; 4
  i64,      ; 5: the lock on the list and on the failure
  i64,      ; 6: the chunk that failed
  i64,      ; 7: how many workers there are
  i64       ; 8: the cycles of all the loops so far that could be shared
}
; Its kind, message and place.
%failure = type { i64, ptr, ptr }
; A call's threads, and the loop that they share. The last of them frees it.
%team = type {
  ptr,        ; 0: the call
  ptr, ptr,   ; 1, 2: the function of a range of iterations, and its other arguments
  i64, i64,   ; 3, 4: the number of iterations, and of the chunks that they form
  i64, i64,   ; 5, 6: the chunks that no thread has taken, and those that are not done
  i64, i64    ; 7, 8: whether the call has ended, and how many threads still look here
}
; What a thread is doing: for which team, whether in a shared loop, its stack's limit,
; how it failed, and where to go then.
%attempt = type { ptr, i1, i64, %failure, [128 x i64] }
; An allocation's two links, what malloc gave, and where the program's bytes start. It
; lies before those, or in a block of its own if C made them, so that they start at once.
%header = type { ptr, ptr, ptr, ptr }

@xb.key = internal global i64 0
@xb.no_memory = internal constant [21 x i8] c"error: out of memory\00"
@xb.not_owned = internal constant [53 x i8] c"error: the program frees memory that it does not own\00"
@xb.no_stack = internal constant [30 x i8] c"error: the stack is exhausted\00"

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare i32 @madvise(ptr, i64, i32)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)
declare ptr @llvm.stacksave.p0()
declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.umax.i64(i64, i64)

define i32 @xb.start() {
  %status = call i32 @pthread_key_create(ptr @xb.key, ptr null)
  ret i32 %status
}

define i64 @xb.stack_pointer() {
  %top = call ptr @llvm.stacksave.p0()
  %address = ptrtoint ptr %top to i64
  ret i64 %address
}

define internal ptr @xb.current() {
  %key = load i64, ptr @xb.key
  %attempt = call ptr @pthread_getspecific(i64 %key)
  ret ptr %attempt
}

define internal ptr @xb.current_call() {
  %attempt = call ptr @xb.current()
  %team = load ptr, ptr %attempt
  %call = load ptr, ptr %team
  ret ptr %call
}

; Spins for some 100 microseconds, then gives way to other threads for a while, and then sleeps.
define internal void @xb.wait(i64 %round) {
  %short = icmp ult i64 %round, 30000
  br i1 %short, label %spin, label %choose
spin:
  ret void
choose:
  %long = icmp ugt i64 %round, 33000
  br i1 %long, label %sleep, label %yield
sleep:
  call i32 @usleep(i32 100)
  ret void
yield:
  call i32 @sched_yield()
  ret void
}

define internal void @xb.lock(ptr %call) {
entry:
  %lock = getelementptr %call, ptr %call, i64 0, i32 5
  br label %try
try:
  %was = atomicrmw xchg ptr %lock, i64 1 acquire
  %got = icmp eq i64 %was, 0
  br i1 %got, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %try
done:
  ret void
}

define internal void @xb.unlock(ptr %call) {
  %lock = getelementptr %call, ptr %call, i64 0, i32 5
  store atomic i64 0, ptr %lock release, align 8
  ret void
}

; Runs a function on a range of iterations. Gives how it failed, or the kind 0.
define internal %failure @xb.attempt(
    ptr %team, i1 %shared, i64 %limit, ptr %place,
    ptr %function, ptr %arguments, i64 %begin, i64 %end) noinline {
  %attempt = alloca %attempt, align 16
  %shared_at = getelementptr %attempt, ptr %attempt, i64 0, i32 1
  %limit_at = getelementptr %attempt, ptr %attempt, i64 0, i32 2
  %failure_at = getelementptr %attempt, ptr %attempt, i64 0, i32 3
  %jump = getelementptr %attempt, ptr %attempt, i64 0, i32 4
  store ptr %team, ptr %attempt
  store i1 %shared, ptr %shared_at
  store i64 %limit, ptr %limit_at
  store %failure zeroinitializer, ptr %failure_at
  %key = load i64, ptr @xb.key
  %outer = call ptr @pthread_getspecific(i64 %key)
  call i32 @pthread_setspecific(i64 %key, ptr %attempt)
  %jumped = call i32 @_setjmp(ptr %jump) returns_twice
  %first = icmp eq i32 %jumped, 0
  br i1 %first, label %run, label %done
run:
  call void @__xb_check_stack(i64 0, ptr %place)
  call void %function(ptr %arguments, i64 %begin, i64 %end)
  br label %done
done:
  call i32 @pthread_setspecific(i64 %key, ptr %outer)
  %failure = load volatile %failure, ptr %failure_at
  ret %failure %failure
}

define internal void @xb.leave(ptr %team) {
  %members = getelementptr %team, ptr %team, i64 0, i32 8
  %were = atomicrmw sub ptr %members, i64 1 acq_rel
  %last = icmp eq i64 %were, 1
  br i1 %last, label %free, label %done
free:
  call void @free(ptr %team)
  br label %done
done:
  ret void
}

define void @xb.run(ptr %call, ptr %entry, ptr %frame, i64 %limit, ptr %place) {
  %previous = getelementptr %call, ptr %call, i64 0, i32 1
  %failure_at = getelementptr %call, ptr %call, i64 0, i32 4
  store ptr %call, ptr %call
  store ptr %call, ptr %previous
  %team = call ptr @malloc(i64 ptrtoint (ptr getelementptr (%team, ptr null, i64 1) to i64))
  %refused = icmp eq ptr %team, null
  br i1 %refused, label %fail, label %run
fail:
  %no_memory = insertvalue %failure { i64 5, ptr @xb.no_memory, ptr null }, ptr %place, 2
  store %failure %no_memory, ptr %failure_at
  ret void
run:
  %ending = getelementptr %team, ptr %team, i64 0, i32 7
  %members = getelementptr %team, ptr %team, i64 0, i32 8
  store %team zeroinitializer, ptr %team
  store ptr %call, ptr %team
  store i64 1, ptr %members
  %failure = call %failure @xb.attempt(
      ptr %team, i1 false, i64 %limit, ptr %place, ptr %entry, ptr %frame, i64 0, i64 0)
  store %failure %failure, ptr %failure_at
  store atomic i64 1, ptr %ending release, align 8
  call void @xb.leave(ptr %team)
  ret void
}

; Runs one chunk of the shared loop, if one is left. Chunks are taken in order, and the
; first that fails counts, so the failure is the one that a single thread would meet.
define internal i1 @xb.take_chunk(ptr %team, i64 %limit) {
  %untaken_at = getelementptr %team, ptr %team, i64 0, i32 5
  %untaken = load atomic i64, ptr %untaken_at monotonic, align 8
  %none = icmp eq i64 %untaken, 0
  br i1 %none, label %idle, label %take
idle:
  ret i1 false
take:
  %fewer = sub i64 %untaken, 1
  %outcome = cmpxchg ptr %untaken_at, i64 %untaken, i64 %fewer acquire monotonic
  %taken = extractvalue { i64, i1 } %outcome, 1
  br i1 %taken, label %run, label %done
run:
  %function_at = getelementptr %team, ptr %team, i64 0, i32 1
  %arguments_at = getelementptr %team, ptr %team, i64 0, i32 2
  %count_at = getelementptr %team, ptr %team, i64 0, i32 3
  %chunks_at = getelementptr %team, ptr %team, i64 0, i32 4
  %function = load ptr, ptr %function_at
  %arguments = load ptr, ptr %arguments_at
  %count = load i64, ptr %count_at
  %chunks = load i64, ptr %chunks_at
  %chunk = sub i64 %chunks, %untaken
  %next = add i64 %chunk, 1
  %begin = call i64 @xb.share(i64 %count, i64 %chunk, i64 %chunks)
  %end = call i64 @xb.share(i64 %count, i64 %next, i64 %chunks)
  %failure = call %failure @xb.attempt(
      ptr %team, i1 true, i64 %limit, ptr null,
      ptr %function, ptr %arguments, i64 %begin, i64 %end)
  %kind = extractvalue %failure %failure, 0
  %failed = icmp ne i64 %kind, 0
  br i1 %failed, label %compare, label %finish
compare:
  %call = load ptr, ptr %team
  %failure_at = getelementptr %call, ptr %call, i64 0, i32 4
  %earliest_at = getelementptr %call, ptr %call, i64 0, i32 6
  call void @xb.lock(ptr %call)
  %earliest = load i64, ptr %earliest_at
  %earlier = icmp ult i64 %chunk, %earliest
  br i1 %earlier, label %record, label %unlock
record:
  store i64 %chunk, ptr %earliest_at
  store %failure %failure, ptr %failure_at
  br label %unlock
unlock:
  call void @xb.unlock(ptr %call)
  br label %finish
finish:
  %pending = getelementptr %team, ptr %team, i64 0, i32 6
  atomicrmw sub ptr %pending, i64 1 release
  br label %done
done:
  ret i1 true
}

; count * part / parts, without overflow.
define internal i64 @xb.share(i64 %count, i64 %part, i64 %parts) {
  %each = udiv i64 %count, %parts
  %rest = urem i64 %count, %parts
  %whole = mul i64 %each, %part
  %spread = mul i64 %rest, %part
  %extra = udiv i64 %spread, %parts
  %share = add i64 %whole, %extra
  ret i64 %share
}

; A worker's stack has 8 MiB, of which it uses 7.
define internal ptr @xb.work(ptr %team) {
entry:
  %top = call i64 @xb.stack_pointer()
  %limit = sub i64 %top, 7340032
  %ending_at = getelementptr %team, ptr %team, i64 0, i32 7
  br label %look
look:
  %round = phi i64 [0, %entry], [0, %look], [%next, %wait]
  %busy = call i1 @xb.take_chunk(ptr %team, i64 %limit)
  br i1 %busy, label %look, label %idle
idle:
  %ending = load atomic i64, ptr %ending_at acquire, align 8
  %stay = icmp eq i64 %ending, 0
  br i1 %stay, label %wait, label %done
wait:
  call void @xb.wait(i64 %round)
  %next = add i64 %round, 1
  br label %look
done:
  call void @xb.leave(ptr %team)
  ret ptr null
}

; Starts workers until there are this many, or until the system refuses one.
define internal void @xb.hire(ptr %team, i64 %wanted) {
entry:
  %attributes = alloca [32 x i64], align 16
  %worker = alloca i64
  %members = getelementptr %team, ptr %team, i64 0, i32 8
  %call = load ptr, ptr %team
  %workers_at = getelementptr %call, ptr %call, i64 0, i32 7
  br label %next
next:
  %workers = load i64, ptr %workers_at
  %more = icmp ult i64 %workers, %wanted
  br i1 %more, label %start, label %done
start:
  atomicrmw add ptr %members, i64 1 monotonic
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 8388608)
  %status = call i32 @pthread_create(ptr %worker, ptr %attributes, ptr @xb.work, ptr %team)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %status, 0
  br i1 %started, label %count, label %refused
refused:
  call void @xb.leave(ptr %team)
  br label %done
count:
  %name = load i64, ptr %worker
  call i32 @pthread_detach(i64 %name)
  %one_more = add i64 %workers, 1
  store i64 %one_more, ptr %workers_at
  br label %next
done:
  ret void
}

; Calls a function on ranges that cover `count` iterations, which take about `cycles`
; in all. Starting a thread is worth 2^18 of them, in this loop and those before it,
; and giving one a chunk 2^14. A thread gets up to four chunks of 2^22, so that one
; which falls behind is helped.
define void @__xb_parallel(ptr %function, ptr %arguments, i64 %count, i64 %cycles) {
entry:
  %attempt = call ptr @xb.current()
  %team = load ptr, ptr %attempt
  %shared_at = getelementptr %attempt, ptr %attempt, i64 0, i32 1
  %shared = load i1, ptr %shared_at
  br i1 %shared, label %alone, label %weigh
weigh:
  %call = load ptr, ptr %team
  %allowed_at = getelementptr %call, ptr %call, i64 0, i32 3
  %allowed = load i64, ptr %allowed_at
  %spent_at = getelementptr %call, ptr %call, i64 0, i32 8
  %before = load i64, ptr %spent_at
  %spent = add i64 %before, %cycles
  store i64 %spent, ptr %spent_at
  %worth_starting = lshr i64 %spent, 18
  %worth_using = lshr i64 %cycles, 14
  %useful = call i64 @llvm.umin.i64(i64 %count, i64 %worth_using)
  %possible = call i64 @llvm.umin.i64(i64 %worth_starting, i64 %allowed)
  %threads = call i64 @llvm.umin.i64(i64 %possible, i64 %useful)
  %several = icmp ugt i64 %threads, 1
  br i1 %several, label %share, label %alone
alone:
  call void %function(ptr %arguments, i64 0, i64 %count)
  ret void
share:
  %each = udiv i64 %cycles, %threads
  %long = lshr i64 %each, 22
  %some = call i64 @llvm.umax.i64(i64 %long, i64 1)
  %few = call i64 @llvm.umin.i64(i64 %some, i64 4)
  %all = mul i64 %few, %threads
  %chunks = call i64 @llvm.umin.i64(i64 %all, i64 %count)
  %function_at = getelementptr %team, ptr %team, i64 0, i32 1
  %arguments_at = getelementptr %team, ptr %team, i64 0, i32 2
  %count_at = getelementptr %team, ptr %team, i64 0, i32 3
  %chunks_at = getelementptr %team, ptr %team, i64 0, i32 4
  %untaken_at = getelementptr %team, ptr %team, i64 0, i32 5
  %pending_at = getelementptr %team, ptr %team, i64 0, i32 6
  %earliest_at = getelementptr %call, ptr %call, i64 0, i32 6
  store ptr %function, ptr %function_at
  store ptr %arguments, ptr %arguments_at
  store i64 %count, ptr %count_at
  store i64 %chunks, ptr %chunks_at
  store i64 %chunks, ptr %pending_at
  store i64 %chunks, ptr %earliest_at
  store atomic i64 %chunks, ptr %untaken_at release, align 8
  %others = sub i64 %threads, 1
  call void @xb.hire(ptr %team, i64 %others)
  %limit_at = getelementptr %attempt, ptr %attempt, i64 0, i32 2
  %limit = load i64, ptr %limit_at
  br label %look
look:
  %round = phi i64 [0, %share], [0, %look], [%next, %wait]
  %busy = call i1 @xb.take_chunk(ptr %team, i64 %limit)
  br i1 %busy, label %look, label %idle
idle:
  %pending = load atomic i64, ptr %pending_at acquire, align 8
  %finished = icmp eq i64 %pending, 0
  br i1 %finished, label %judge, label %wait
wait:
  call void @xb.wait(i64 %round)
  %next = add i64 %round, 1
  br label %look
judge:
  %earliest = load i64, ptr %earliest_at
  %failed = icmp ult i64 %earliest, %chunks
  br i1 %failed, label %fail, label %done
fail:
  %failure_at = getelementptr %call, ptr %call, i64 0, i32 4
  %failure = load %failure, ptr %failure_at
  call void @xb.raise(%failure %failure)
  unreachable
done:
  ret void
}

define internal void @xb.raise(%failure %failure) cold noinline noreturn {
  %attempt = call ptr @xb.current()
  %failure_at = getelementptr %attempt, ptr %attempt, i64 0, i32 3
  %jump = getelementptr %attempt, ptr %attempt, i64 0, i32 4
  store %failure %failure, ptr %failure_at
  call void @_longjmp(ptr %jump, i32 1)
  unreachable
}

define internal void @xb.fail_at(i32 %kind, ptr %message, ptr %place) cold noreturn {
  %wide = sext i32 %kind to i64
  %with_kind = insertvalue %failure poison, i64 %wide, 0
  %with_message = insertvalue %failure %with_kind, ptr %message, 1
  %failure = insertvalue %failure %with_message, ptr %place, 2
  call void @xb.raise(%failure %failure)
  unreachable
}

define void @__xb_fail(i32 %kind, ptr %message) cold noreturn {
  call void @xb.fail_at(i32 %kind, ptr %message, ptr null)
  unreachable
}

define void @__xb_check_stack(i64 %bytes, ptr %place) {
  %top = call i64 @xb.stack_pointer()
  %attempt = call ptr @xb.current()
  %limit_at = getelementptr %attempt, ptr %attempt, i64 0, i32 2
  %limit = load i64, ptr %limit_at
  %room = sub i64 %top, %limit
  %fits = icmp slt i64 %bytes, %room
  br i1 %fits, label %done, label %fail
fail:
  call void @xb.fail_at(i32 6, ptr @xb.no_stack, ptr %place)
  unreachable
done:
  ret void
}

define ptr @__xb_alloc(i64 %bytes, i64 %alignment, ptr %place) {
  %spare = add i64 %alignment, 32
  %total = add i64 %bytes, %spare
  %raw = call ptr @malloc(i64 %total)
  %refused = icmp eq ptr %raw, null
  br i1 %refused, label %fail, label %given
fail:
  call void @xb.fail_at(i32 5, ptr @xb.no_memory, ptr %place)
  unreachable
advise:
  ; As NumPy does, ask for huge pages: they save most of the cost of first use.
  %page = call ptr @llvm.ptrmask.p0.i64(ptr %raw, i64 -4096)
  call i32 @madvise(ptr %page, i64 %total, i32 14)
  br label %link
given:
  %large = icmp uge i64 %bytes, 4194304
  br i1 %large, label %advise, label %link
link:
  %address = ptrtoint ptr %raw to i64
  %beyond = add i64 %address, %spare
  %mask = sub i64 0, %alignment
  %aligned = and i64 %beyond, %mask
  %start = inttoptr i64 %aligned to ptr
  %node = getelementptr %header, ptr %start, i64 -1
  call void @xb.link(ptr %node, ptr %raw, ptr %start)
  ret ptr %start
}

define internal void @xb.link(ptr %node, ptr %raw, ptr %start) {
  %call = call ptr @xb.current_call()
  call void @xb.lock(ptr %call)
  %next = load ptr, ptr %call
  %with_next = insertvalue %header poison, ptr %next, 0
  %with_previous = insertvalue %header %with_next, ptr %call, 1
  %with_raw = insertvalue %header %with_previous, ptr %raw, 2
  %whole = insertvalue %header %with_raw, ptr %start, 3
  store %header %whole, ptr %node
  %back = getelementptr %header, ptr %next, i64 0, i32 1
  store ptr %node, ptr %back
  store ptr %node, ptr %call
  call void @xb.unlock(ptr %call)
  ret void
}

; The header of an allocation of this call, or null. The caller holds the lock.
define internal ptr @xb.find(ptr %call, ptr %start) {
entry:
  br label %search
search:
  %seen = phi ptr [%call, %entry], [%node, %compare]
  %node = load ptr, ptr %seen
  %end = icmp eq ptr %node, %call
  br i1 %end, label %missing, label %compare
compare:
  %start_at = getelementptr %header, ptr %node, i64 0, i32 3
  %own = load ptr, ptr %start_at
  %same = icmp eq ptr %own, %start
  br i1 %same, label %found, label %search
found:
  ret ptr %node
missing:
  ret ptr null
}

; Takes over a block that a C function has returned, unless it is null or ours already.
define void @__xb_adopt(ptr %start) {
  %call = call ptr @xb.current_call()
  call void @xb.lock(ptr %call)
  %known = call ptr @xb.find(ptr %call, ptr %start)
  call void @xb.unlock(ptr %call)
  %unknown = icmp eq ptr %known, null
  %given = icmp ne ptr %start, null
  %new = and i1 %unknown, %given
  br i1 %new, label %ask, label %done
ask:
  %node = call ptr @malloc(i64 32)
  %refused = icmp eq ptr %node, null
  br i1 %refused, label %fail, label %link
fail:
  call void @free(ptr %start)
  call void @xb.fail_at(i32 5, ptr @xb.no_memory, ptr null)
  unreachable
link:
  call void @xb.link(ptr %node, ptr %start, ptr %start)
  br label %done
done:
  ret void
}

define void @__xb_free(ptr %start, ptr %place) {
  %nothing = icmp eq ptr %start, null
  br i1 %nothing, label %done, label %search
search:
  %call = call ptr @xb.current_call()
  call void @xb.lock(ptr %call)
  %node = call ptr @xb.find(ptr %call, ptr %start)
  %missing = icmp eq ptr %node, null
  br i1 %missing, label %fail, label %unlink
fail:
  call void @xb.unlock(ptr %call)
  call void @xb.fail_at(i32 1, ptr @xb.not_owned, ptr %place)
  unreachable
unlink:
  %whole = load %header, ptr %node
  %next = extractvalue %header %whole, 0
  %previous = extractvalue %header %whole, 1
  %raw = extractvalue %header %whole, 2
  %back = getelementptr %header, ptr %next, i64 0, i32 1
  store ptr %previous, ptr %back
  store ptr %next, ptr %previous
  call void @xb.unlock(ptr %call)
  call void @free(ptr %raw)
  %adopted = icmp eq ptr %raw, %start
  %header = select i1 %adopted, ptr %node, ptr null
  call void @free(ptr %header)
  br label %done
done:
  ret void
}

; The host is given a letter for the kind of value, and says whether to stop.
define internal void @xb.print(i32 %kind, i64 %integer, double %float) {
  %call = call ptr @xb.current_call()
  %host_at = getelementptr %call, ptr %call, i64 0, i32 2
  %host = load ptr, ptr %host_at
  %status = call i32 %host(i32 %kind, i64 %integer, double %float)
  %printed = icmp eq i32 %status, 1
  br i1 %printed, label %done, label %fail
fail:
  call void @__xb_fail(i32 -1, ptr null)
  unreachable
done:
  ret void
}

define void @__xb_print_i64(i64 %value) {
  call void @xb.print(i32 100, i64 %value, double 0.0) ; d
  ret void
}

define void @__xb_print_u64(i64 %value) {
  call void @xb.print(i32 117, i64 %value, double 0.0) ; u
  ret void
}

define void @__xb_print_byte(i32 %byte) {
  %value = zext i32 %byte to i64
  call void @xb.print(i32 99, i64 %value, double 0.0) ; c
  ret void
}

define void @__xb_print_f64(double %value) {
  call void @xb.print(i32 103, i64 0, double %value) ; g
  ret void
}

define void @__xb_print_f32(float %value) {
  %wide = fpext float %value to double
  call void @__xb_print_f64(double %wide)
  ret void
}
