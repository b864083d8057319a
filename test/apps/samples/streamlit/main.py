import streamlit as st

if st.button("Add one"):
    st.session_state.count = st.session_state.get("count", 0) + 1
st.write(f"Count: {st.session_state.get('count', 0)}")
