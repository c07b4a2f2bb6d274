"""A small data app. Run it with: streamlit run examples/streamlit_app.py"""

import os

import streamlit as st

import lmstore


@st.cache_resource
def open_store(path: str) -> lmstore.Store:
    """One store serves every visitor's thread."""
    return lmstore.open(path)


store = open_store(os.environ.get("LMSTORE_DB", "lm.duckdb"))
store.refresh()
lm = store.model(st.sidebar.selectbox("Model", store.models))

text = st.text_input("Sentence", "I like to write this")
if text.strip():
    st.metric("log10 probability", f"{lm.score_sentence(text):.2f}")
    st.subheader("Tokens")
    st.dataframe(lm.score_tokens([f"<s> {text}"]).drop(columns="row"))
    st.subheader("Next word")
    st.bar_chart(lm.next(f"<s> {text}"), x="word", y="prob", horizontal=True, sort="-prob")
