<script>
import ClickCounter from '../components/ClickCounter.vue';

export default { components: { ClickCounter } };
</script>

<template>
  <main>
    <h1>The shop</h1>
    <p>The server renders this page, and the router in the browser then takes it over.</p>
    <ClickCounter name="Visits" />
    <NuxtLink to="/orders">See the orders</NuxtLink>
  </main>
</template>
