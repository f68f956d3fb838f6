"""`python broken_tls.py MODULE`: with that module loaded, write to a client that is gone, and read from another."""

import asyncio
import contextlib
import importlib
import sys

from distributed import Security
from distributed.comm import CommClosedError, connect, listen


async def reply_beside_a_broken_connection():
    security, accepted = Security.temporary(), asyncio.Queue()
    keys = security.get_connection_args("client")
    async with listen(
        "tls://127.0.0.1:0", accepted.put, **security.get_listen_args("scheduler")
    ) as listener:
        gone, to_gone = await connect(listener.contact_address, **keys), await accepted.get()
        well, to_well = await connect(listener.contact_address, **keys), await accepted.get()
        gone.abort()
        with contextlib.suppress(CommClosedError):
            while True:
                await to_gone.write("anyone there?")
        reply, _ = await asyncio.gather(to_well.read(), well.write("still here"))
        return reply


importlib.import_module(sys.argv[1])
print(asyncio.run(reply_beside_a_broken_connection()))
