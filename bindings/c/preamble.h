/*
 * quickmarch: deterministic lockstep networking for real-time strategy games.
 * This file is generated from the library's source. docs/c.md is the manual.
 *
 * Errors     A function that can fail returns a QmStatus, and qm_error() has the message. A null, stale or
 *            mistyped handle is an error. On failure, a result that is a pointer is set to null.
 * Ownership  The library copies all that you pass, and keeps no pointer of yours. Free each handle once;
 *            freeing null does nothing. A const struct that you are given belongs to the library, with all
 *            that it points to. Its function says for how long, and it never outlasts its handle. One given
 *            to a callback lasts for that call.
 * Threads    A handle may move between threads, and is used by one at a time; a second gets
 *            QM_STATUS_BUSY, and so does a callback that uses its caller's handle. Only qm_session_submit
 *            and qm_session_submit_for may be called from anywhere. Callbacks run on the calling thread,
 *            and must not longjmp; one that throws aborts the process. A session has a thread of its own,
 *            which keeps its links alive and never calls the game, so do not unload the library.
 * Growth     A struct that you fill in begins with its size, and zero is every field's default. A struct
 *            that you are given may get more fields at its end, so lists of them are arrays of pointers.
 *            A program that was built with this header works with every later library.
 * Text       Strings are UTF-8, and end in NUL. That goes for paths too, also on Windows.
 */
