"""The Linux back end that needs no privilege and no namespace: Landlock and seccomp.

Landlock's rules only grant, know no addresses, and do not cover metadata. So the command itself
may only run programs. seccomp suspends each call that names a file or an address, and a supervisor
checks it and makes the call for the command. The supervisor acts on its own copy of the arguments,
so another thread cannot change them after the check. It has no capabilities, and Landlock limits
it to the policy's folders too.

`backend` runs in agentrun. The other modules run in the supervisor, which imports all that it
needs before it restricts itself.
"""
