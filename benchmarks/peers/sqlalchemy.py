"""Optimistic locking with SQLAlchemy's `version_id_col`."""

from sqlalchemy import JSON, create_engine, make_url
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from benchmarks.model import Run
from benchmarks.workload import Stopwatch, expect, payload


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"

    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[dict] = mapped_column(JSON)
    version: Mapped[int] = mapped_column()

    __mapper_args__ = {"version_id_col": version}  # noqa: RUF012


def update(run: Run, count: int) -> float:
    count = run.scaled(count)
    if run.on_postgres:
        url = make_url(run.url).set(drivername="postgresql+psycopg")
    else:
        url = f"sqlite:///{run.url}"
    # The version check makes a transaction needless, which saves two round trips.
    with create_engine(url, isolation_level="AUTOCOMMIT").connect() as connection:
        if not run.on_postgres:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("PRAGMA synchronous = FULL")
        Base.metadata.create_all(connection)
        connection.commit()
        session = Session(connection)
        session.add(Note(key="note", value=payload(0)))
        session.commit()
        with Stopwatch() as watch:
            for _ in range(count):
                note = session.get(Note, "note")  # reads anew: a commit expires what was loaded
                note.value = note.value | {"number": note.value["number"] + 1}
                session.commit()
        note = session.get(Note, "note")
        expect((note.value, note.version), (payload(count), count + 1), "the row")
    return watch.rate(count)
