; The runtime of code that runs inside Python. A failure jumps back to xb.guard,
; and live allocations are kept in a list, so that the caller can free them.

; The list's next and previous links, the stack's limit, a failure's message,
; the function that prints, and the place of a failure in this file.
; engine.py has the same struct.
%state = type { ptr, ptr, i64, ptr, ptr, ptr }
; Before each allocation: its two links, and what malloc gave.
%header = type { ptr, ptr, ptr }

@xb.state = global %state zeroinitializer
@xb.jump = internal global [1024 x i8] zeroinitializer, align 16
@xb.no_memory = internal constant [21 x i8] c"error: out of memory\00"
@xb.not_owned = internal constant [53 x i8] c"error: the program frees memory that it does not own\00"
@xb.no_stack = internal constant [30 x i8] c"error: the stack is exhausted\00"

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare i32 @madvise(ptr, i64, i32)
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)
declare ptr @llvm.stacksave.p0()

define i32 @xb.guard(ptr %entry, ptr %frame, i64 %limit, ptr %place) noinline {
  store ptr @xb.state, ptr @xb.state
  store ptr @xb.state, ptr getelementptr (%state, ptr @xb.state, i64 0, i32 1)
  store i64 %limit, ptr getelementptr (%state, ptr @xb.state, i64 0, i32 2)
  %failure = call i32 @_setjmp(ptr @xb.jump) returns_twice
  %first = icmp eq i32 %failure, 0
  br i1 %first, label %run, label %done
run:
  call void @__xb_check_stack(i64 0, ptr %place)
  call void %entry(ptr %frame)
  br label %done
done:
  ret i32 %failure
}

define i64 @xb.stack_pointer() {
  %top = call ptr @llvm.stacksave.p0()
  %address = ptrtoint ptr %top to i64
  ret i64 %address
}

define void @__xb_fail(i32 %failure, ptr %message) cold noinline noreturn {
  call void @xb.fail_at(i32 %failure, ptr %message, ptr null)
  unreachable
}

define internal void @xb.fail_at(i32 %failure, ptr %message, ptr %place) cold noinline noreturn {
  store ptr %place, ptr getelementptr (%state, ptr @xb.state, i64 0, i32 5)
  store ptr %message, ptr getelementptr (%state, ptr @xb.state, i64 0, i32 3)
  call void @_longjmp(ptr @xb.jump, i32 %failure)
  unreachable
}

define void @__xb_check_stack(i64 %bytes, ptr %place) noinline {
  %top = call i64 @xb.stack_pointer()
  %limit = load i64, ptr getelementptr (%state, ptr @xb.state, i64 0, i32 2)
  %room = sub i64 %top, %limit
  %fits = icmp slt i64 %bytes, %room
  br i1 %fits, label %done, label %fail
fail:
  call void @xb.fail_at(i32 6, ptr @xb.no_stack, ptr %place)
  unreachable
done:
  ret void
}

define ptr @__xb_alloc(i64 %bytes, i64 %alignment, ptr %place) noinline {
  %spare = add i64 %alignment, 24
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
  %next = load ptr, ptr @xb.state
  %with_next = insertvalue %header { ptr null, ptr @xb.state, ptr null }, ptr %next, 0
  %whole = insertvalue %header %with_next, ptr %raw, 2
  store %header %whole, ptr %node
  %back = getelementptr %header, ptr %next, i64 0, i32 1
  store ptr %node, ptr %back
  store ptr %node, ptr @xb.state
  ret ptr %start
}

define void @__xb_free(ptr %start, ptr %place) noinline {
entry:
  %node = getelementptr %header, ptr %start, i64 -1
  br label %search
search:
  %seen = phi ptr [@xb.state, %entry], [%candidate, %other]
  %candidate = load ptr, ptr %seen
  %found = icmp eq ptr %candidate, %node
  br i1 %found, label %unlink, label %other
other:
  %end = icmp eq ptr %candidate, @xb.state
  br i1 %end, label %fail, label %search
fail:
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
  call void @free(ptr %raw)
  ret void
}

; The host is given a letter for the kind of value, and says whether to stop.
define internal void @xb.print(i32 %kind, i64 %integer, double %float) noinline {
  %host = load ptr, ptr getelementptr (%state, ptr @xb.state, i64 0, i32 4)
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
