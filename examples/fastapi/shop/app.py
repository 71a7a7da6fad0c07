"""Run with: TICKONCE_TOKEN=choose-a-secret uvicorn --factory shop.app:create_app --workers 4"""

import os

from fastapi import FastAPI
from sqlalchemy import create_engine, text
from sqlalchemy.orm import sessionmaker

from shop import mail, stock
from tickonce import Scheduler, web


def create_app() -> FastAPI:
    url = "sqlite:///shop.db"
    new_session = sessionmaker(create_engine(url))
    with new_session.begin() as session:
        session.execute(text("CREATE TABLE IF NOT EXISTS users (email TEXT PRIMARY KEY, welcomed BOOLEAN)"))
        session.execute(text("CREATE TABLE IF NOT EXISTS stock_checks (run_id TEXT)"))

    # The store shares the app's database. With Alembic, pass tickonce.contrib.alembic.include_name in env.py.
    scheduler = Scheduler(url)
    scheduler.include(mail.jobs)
    scheduler.include(stock.jobs)

    @scheduler.around(provides="session")
    def in_a_transaction():
        with new_session.begin() as session:
            yield {"session": session}

    app = FastAPI(lifespan=scheduler.lifespan)
    app.mount("/jobs", web.create_app(scheduler, token=os.environ["TICKONCE_TOKEN"]))

    @app.post("/users/{email}", status_code=201)
    def sign_up(email: str) -> None:
        with new_session.begin() as session:
            session.execute(text("INSERT INTO users VALUES (:email, false)"), {"email": email})
            mail.welcome.once(key=email, args={"email": email}, connection=session)

    return app
