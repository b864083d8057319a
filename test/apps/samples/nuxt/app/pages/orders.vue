<script>
import ClickCounter from '../components/ClickCounter.vue';

export default { components: { ClickCounter } };
</script>

<template>
  <ClickCounter name="Orders" />
</template>
