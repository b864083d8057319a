import streamlit as st

st.title("Forecasts")
if st.button("Run a forecast"):
    st.session_state.runs = st.session_state.get("runs", 0) + 1
st.write(f"Forecasts run: {st.session_state.get('runs', 0)}")
